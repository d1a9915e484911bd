// The page of the support chat. The server holds the conversation, and the browser only its id.
// All text reaches the page through textContent, so none of it is ever read as markup.

const [log, shop, input, problem] = ["log", "shop", "text", "problem"].map((id) => document.getElementById(id));
const CALL_ENDINGS = { ok: "Done", failed: "Failed", paused: "Waiting", unknown: "Outcome unknown" };

// The request that has had no answer from the server. "Try again" sends it with the same request_id.
let unanswered = null;

class ServerRefusal extends Error {}

function add(parent, tag, className = "", text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  element.textContent = text;
  log.scrollTop = log.scrollHeight;
  return element;
}

function conversationUrl() {
  const key = `conversation:${shop.value}`;
  localStorage[key] ??= crypto.randomUUID();
  return `api/shops/${shop.value}/conversations/${localStorage[key]}`;
}

async function request(url, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, body ? post : {});
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({}));
  throw new ServerRefusal(reply.detail ?? `The server answered with status ${response.status}.`);
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const [name, data] = block.split("\n");
      yield [name.slice("event: ".length), JSON.parse(data.slice("data: ".length))];
    }
  }
}

function describeCall(tool, values) {
  const parts = Object.entries(values ?? {}).map(([name, value]) => `${name} ${JSON.stringify(value)}`);
  return [tool.replaceAll("_", " "), ...parts].join(" · ");
}

function showEntry(entry) {
  if (entry.kind !== "tool") return add(log, "div", entry.kind, entry.text);
  let values;
  try {
    values = JSON.parse(entry.arguments);
  } catch {
    values = { arguments: entry.arguments }; // A model may write arguments that are not JSON.
  }
  const details = add(log, "details", "tool");
  add(details, "summary", "", describeCall(entry.name, values));
  add(details, "div", "", entry.result);
}

function showApprovals({ approvals, token }) {
  const card = add(log, "div", "approval");
  for (const approval of approvals) add(card, "p", "", describeCall(approval.tool, approval.arguments));
  add(card, "button", "primary", "Approve").onclick = () => act({ token, approved: true });
  add(card, "button", "", "Refuse").onclick = () => act({ token, approved: false });
}

function showProgress(row, { tool, message, done, total }) {
  row.replaceChildren();
  const bar = add(row, "progress");
  if (total) bar.value = (done ?? 0) / total;
  add(row, "span", "", `${describeCall(tool)}: ${CALL_ENDINGS[message] ?? message}`);
}

function showProblem(text) {
  problem.hidden = !text;
  problem.firstChild.textContent = text;
}

// Draw the conversation as the server has it. Returns the request that was cut short, if there is one.
async function refresh() {
  const conversation = await (await request(conversationUrl())).json();
  log.replaceChildren();
  conversation.transcript.forEach(showEntry);
  if (conversation.approvals.length) showApprovals(conversation);
  return conversation.unfinished;
}

// Send a message or a decision, and show the run as it happens.
async function send(body) {
  const isMessage = "text" in body;
  log.querySelector(".approval")?.remove();
  if (isMessage) add(log, "div", "user", body.text);
  const answer = add(log, "div", "assistant");
  const rows = new Map();
  const response = await request(`${conversationUrl()}/${isMessage ? "messages" : "decisions"}`, body);
  for await (const [name, data] of eventsOf(response)) {
    if (name === "error") throw new ServerRefusal(data.detail);
    if (name === "reset") answer.textContent = "";
    if (name === "text") answer.textContent += data.text;
    if (name === "progress") {
      if (!rows.has(data.id)) rows.set(data.id, log.insertBefore(add(log, "div", "progress"), answer));
      showProgress(rows.get(data.id), data);
    }
    if (name === "done") {
      if (data.status === "failed") showProblem("There is no answer to that right now.");
      return;
    }
    log.scrollTop = log.scrollHeight;
  }
  throw new Error("The stream ended early.");
}

function setBusy(isBusy) {
  log.ariaBusy = isBusy;
  for (const control of document.querySelectorAll("button, select")) control.disabled = isBusy;
}

// Finish any request that a reload or a restart cut short, and then send `body`, if there is one.
async function act(body = null) {
  setBusy(true);
  showProblem("");
  unanswered = body;
  try {
    const unfinished = await refresh();
    if (unfinished) await send(unfinished);
    if (body && !(unfinished && isSameRequest(body, unfinished))) await send(body);
    unanswered = null;
    if (body || unfinished) await refresh();
  } catch (error) {
    const isRefusal = error instanceof ServerRefusal;
    showProblem(isRefusal ? error.message : "The connection was lost. Trying again repeats no refund.");
    if (isRefusal) await refresh().catch(() => {});
  } finally {
    setBusy(false);
  }
}

function isSameRequest(one, other) {
  return (one.request_id ?? one.token) === (other.request_id ?? other.token);
}

function say(text) {
  act({ request_id: crypto.randomUUID(), text });
}

document.querySelector("form").onsubmit = (event) => {
  event.preventDefault();
  if (input.value.trim()) say(input.value.trim());
  input.value = "";
};
document.getElementById("retry").onclick = () => act(unanswered);
document.getElementById("new").onclick = () => {
  localStorage.removeItem(`conversation:${shop.value}`);
  act();
};
shop.onchange = () => {
  localStorage.shop = shop.value;
  log.replaceChildren();
  act();
};

const about = await (await request("api/about")).json();
document.getElementById("about").textContent = about.description;
input.maxLength = about.most_characters;
for (const [id, name] of Object.entries(about.shops)) shop.add(new Option(name, id, false, id === localStorage.shop));
for (const text of about.suggestions) {
  add(document.getElementById("suggestions"), "button", "", text).onclick = () => say(text);
}
act();
