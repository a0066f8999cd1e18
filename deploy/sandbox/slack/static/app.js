// Polls for what the chosen person sees, and draws it. The address's #channel/thread says where they are;
// in place of a thread, `home` is the app's Home tab.

import { addComposer } from "./composer.js";
import { confirmed, showModal } from "./dialogs.js";
import { $, drawList, element } from "./dom.js";
import { drawHome, drawMessage } from "./messages.js";

const POLL_MS = 400;
const NOTICE_MS = 8000;
const NEAR_END_PX = 4;

let user = new URLSearchParams(location.search).get("as") ?? "alice";
let state;
let newestRequest = 0;
let noticeTimer;

function notify(text) {
  Object.assign($("#notice"), { textContent: text, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => ($("#notice").hidden = true), NOTICE_MS);
}

async function ask(path, options) {
  try {
    const response = await fetch(`/page/${path}`, options);
    return response.ok ? await response.json() : { problem: `The sandbox refused that: ${response.statusText}.` };
  } catch {
    return { problem: "The sandbox is not answering. Is it still running?" };
  }
}

async function act(action, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const reply = await ask(`as/${user}/${action}`, { method: "POST", headers, body: JSON.stringify(body) });
  if (reply.problem) notify(reply.problem);
  await refresh();
  return reply;
}

async function refresh() {
  const request = ++newestRequest;
  const reply = await ask(`as/${user}`);
  if (reply.problem) return notify(reply.problem);
  if (request !== newestRequest) return;
  state = reply;
  draw();
}

function place() {
  const [id, ts] = location.hash.slice(1).split("/");
  const channel = state.channels.find((each) => each.id === id) ?? state.channels[0];
  return { channel, isHome: channel.isDirect && ts === "home", parent: state.messages.find((message) => message.ts === ts) };
}

const messageActions = {
  openThread: ({ channel, ts }) => (location.hash = `${channel}/${ts}`),
  shortcut: ({ ts }, callback_id) => act("shortcut", { ts, callback_id }),
  async click({ ts }, { label, confirm }, nth) {
    if (!confirm || (await confirmed(confirm))) await act("click", { ts, label, nth });
  },
};

function drawLog(pane, messages) {
  const shown = messages.map((message) => ({ ...message, shortcuts: state.shortcuts }));
  drawList($(".log", pane), shown, (message) => drawMessage(message, messageActions));
}

const title = ({ name, isDirect }) => (isDirect ? name : `# ${name}`);
const drawLink = ({ label, ...properties }) => element("a", properties, label);

function drawTabs({ id, isDirect }, isHome) {
  const tabs = [
    { href: `#${id}/home`, label: "Home", ariaCurrent: isHome },
    { href: `#${id}`, label: "Messages", ariaCurrent: !isHome },
  ];
  drawList($("#tabs"), tabs, drawLink);
  drawList($("#home"), state.home ? [state.home] : [], (home) => drawHome(home, messageActions));
  $("#tabs").hidden = !isDirect;
  $("#home").hidden = !isHome;
  $("#channel .log").hidden = $("#channel .composer").hidden = isHome;
}

function arrive() {
  draw();
  if (place().isHome) act("home");
}

function drawSidebar(current) {
  const link = (each) => ({ href: `#${each.id}`, label: title(each), ariaCurrent: each.id === current.id });
  drawList($("#channels"), state.channels.filter((each) => !each.isDirect).map(link), drawLink);
  drawList($("#apps"), state.channels.filter((each) => each.isDirect).map(link), drawLink);
  drawList($("#user"), state.users, ({ name, role }) => {
    return new Option(role ? `${name} (${role})` : name, name, name === user, name === user);
  });
  drawList($("#broken"), state.broken, ([fault, node]) => {
    const onclick = ({ target }) => whileBusy(target, () => act("mend", { fault, node }));
    const mend = element("button", { type: "button", ariaLabel: `Mend ${fault} on ${node}`, onclick }, "Mend");
    return element("li", {}, element("span", {}, node, element("small", {}, fault)), mend);
  });
}

function draw() {
  const { channel, isHome, parent } = place();
  const repliesTo = ({ ts }) => state.messages.filter((message) => message.thread === ts);
  const logs = [...document.querySelectorAll(".log")];
  const followed = logs.filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_END_PX);
  drawSidebar(channel);
  drawTabs(channel, isHome);
  $("#channel h1").textContent = title(channel);
  $("#channel .topic").textContent = channel.topic;
  $("#channel textarea").placeholder = channel.isDirect ? "Ask anything" : `Message #${channel.name}, or type /`;
  $("#thread").hidden = !parent;
  const topLevel = state.messages.filter((each) => each.channel === channel.id && (!each.thread || each.broadcast));
  const thread = parent ? [parent, ...repliesTo(parent)] : [];
  drawLog($("#channel"), topLevel.map((message) => ({ ...message, replies: repliesTo(message).length })));
  drawLog($("#thread"), thread.map((message) => ({ ...message, inThread: true })));
  followed.forEach((log) => (log.scrollTop = log.scrollHeight));
  showModal(state.modal, act);
}

async function whileBusy(button, work) {
  button.disabled = true;
  await work();
  button.disabled = false;
}

function setUpComposers() {
  const mention = { name: "@drainbot", description: "Works in threads too" };
  const sendFrom = (pane) => async (text, files) => {
    const { channel, parent } = place();
    const thread = pane.id === "thread" ? parent.ts : null;
    $(".log", pane).scrollTop = $(".log", pane).scrollHeight;
    return !(await act("send", { channel: channel.id, thread, text, files })).problem;
  };
  addComposer($("#channel"), "Message", sendFrom($("#channel")), () => [...state.commands, mention]);
  addComposer($("#thread"), "Reply", sendFrom($("#thread")), () => [mention]);
  $("#thread textarea").placeholder = "Reply, or ask @drainbot";
}

async function setUpCluster() {
  const [cluster, form] = [await ask("cluster"), $("#cluster")];
  if (!cluster?.nodes) return;
  form.fault.append(...cluster.faults.map((name) => new Option(name)));
  form.node.append(...cluster.nodes.map((name) => new Option(name)));
  form.onsubmit = (event) => {
    event.preventDefault();
    whileBusy(event.submitter, () => act(event.submitter.value, Object.fromEntries(new FormData(form))));
  };
  form.hidden = false;
}

$("#user").onchange = ({ target }) => {
  user = target.value;
  history.replaceState(null, "", `?as=${user}${location.hash}`);
  refresh();
};
$("#close-thread").onclick = () => (location.hash = place().channel.id);
window.onhashchange = arrive;
document.onclick = ({ target }) => {
  document.querySelectorAll(".menu[open]").forEach((menu) => (menu.open = menu === target.parentElement));
  const staysOpen = target.closest("#open-sidebar, #cluster, .identity");
  document.body.classList.toggle("sidebar-open", Boolean(staysOpen));
};

setUpComposers();
setUpCluster();
await refresh();
if (state) arrive();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  await refresh();
}
