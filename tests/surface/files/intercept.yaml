version: "1"
tools:
  charge:
    rules:
      - name: daily spend
        action: evaluate
        conditions: [{path: state.charge.spend, op: lte, value: 1000}]
        state: {counter: spend, window: day, increment_from: args.amount}
  "*":
    rules: [{name: pace, rate_limit: 60/minute}]
