// The driver for the official TypeScript clients. Its argument is ts1 or ts2.

const { json } = require("node:stream/consumers");

const MODULES = {
  ts1: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"],
  ts2: ["client", "client/stdio"],
};
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...MODULES[process.argv[2]].map((name) => require(`@modelcontextprotocol/${name}`)),
);

function connect(job) {
  if (job.url) {
    const requestInit = { headers: { Authorization: `Bearer ${job.token}` } };
    return new StreamableHTTPClientTransport(new URL(job.url), { requestInit });
  }
  const [command, ...args] = job.command;
  return new StdioClientTransport({ command, args, env: job.env });
}

async function main(job) {
  const options = job.mode === "auto" ? { versionNegotiation: { mode: "auto" } } : {};
  const client = new Client({ name: "tests", version: "1" }, options);
  const transport = connect(job);
  // 1.x tells the agreed version only to its transport.
  transport.setProtocolVersion ??= (version) => (transport.protocolVersion = version);
  await client.connect(transport);
  const version = client.getNegotiatedProtocolVersion?.() ?? transport.protocolVersion;
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const results = [];
  for (const [name, args] of job.calls) {
    results.push(await client.callTool({ name, arguments: args }));
  }
  await client.close();
  console.log(JSON.stringify({ version, tools, results }));
}

json(process.stdin).then(main);
