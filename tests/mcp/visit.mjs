// node visit.mjs <major version of the SDK> <URL, or a command and its arguments>
const [version, target, ...args] = process.argv.slice(2);
const modules = {
  1: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js", "sdk/types.js"],
  2: ["client", "client/stdio"],
}[version];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((m) => import(`@modelcontextprotocol/${m}`)))));

const options = { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" } };
const client = new sdk.Client({ name: "visitor", version: "1" }, options);
const questions = [];
client.setRequestHandler(version === "1" ? sdk.ElicitRequestSchema : "elicitation/create", async (request) => {
  questions.push(request.params.message);
  return { action: "accept", content: {} };
});
await client.connect(
  target.startsWith("http")
    ? new sdk.StreamableHTTPClientTransport(new URL(target))
    : new sdk.StdioClientTransport({ command: target, args }),
);

const call = (name, values) => client.callTool({ name, arguments: values });
const seen = {
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  stock: (await call("stock", { item: "nails" })).structuredContent,
  invalid: (await call("stock", {})).isError,
  photo: (await call("photo", {})).content[1].mimeType,
  refund: (await call("refund", { amount: 5 })).content[0].text,
  questions,
};
console.log(JSON.stringify(seen));
await client.close();
