// The conformance suite cannot send a token, so Node loads this first to add one to its requests.

const { subscribe } = require("node:diagnostics_channel");

const target = new URL(process.env.CONFORMANCE_URL);
const value = `Bearer ${process.env.CONFORMANCE_TOKEN}`;

subscribe("undici:request:create", ({ request }) => {
  if (new URL(request.origin).origin === target.origin) request.addHeader("authorization", value);
});
subscribe("http.client.request.created", ({ request }) => {
  if (request.host === target.hostname) request.setHeader("authorization", value);
});
