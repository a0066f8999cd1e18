// Messages, from the rows and spans that the server has laid out.

import { element } from "./dom.js";

const ROW_TAGS = { preformatted: "pre", quote: "blockquote", header: "h3", divider: "hr" };

function drawSpan({ text, styles, url }) {
  const className = styles.join(" ");
  if (!/^(https?|mailto):/.test(url)) return element("span", { className }, text);
  const target = url.startsWith(`${location.origin}/#`) ? "" : "_blank";
  return element("a", { className, href: url, target, rel: "noreferrer" }, text);
}

export function drawRow(row, drawButton) {
  const text = element(ROW_TAGS[row.kind] ?? "div", { className: row.kind }, row.spans.map(drawSpan));
  if (!row.buttons.length || !drawButton) return text;
  return element("div", { className: "with-buttons" }, row.spans.length && text, row.buttons.map(drawButton));
}

function drawFile({ id, name, preview }) {
  const link = element("a", { href: `/page/files/${id}`, target: "_blank" }, name);
  return element("figure", { className: "file" }, element("figcaption", {}, link), element("pre", {}, preview));
}

function drawMenu(message, on) {
  const item = (label, act) => element("button", { role: "menuitem", onclick: act }, label);
  const items = [
    !message.inThread && item("Reply in thread", () => on.openThread(message)),
    ...Object.entries(message.shortcuts).map(([id, name]) => item(name, () => on.shortcut(message, id))),
  ].filter(Boolean);
  if (message.isPrivate || !items.length) return null;
  const opener = element("summary", { role: "button", ariaLabel: "More actions" }, "⋯");
  return element("details", { className: "menu" }, opener, element("div", { role: "menu" }, items));
}

function drawRows(message, on) {
  const buttons = message.rows.flatMap((row) => row.buttons);
  const drawButton = (button) => {
    const nth = buttons.filter((other) => other.label === button.label).indexOf(button);
    const onclick = () => on.click(message, button, nth);
    return element("button", { className: button.style ?? "", onclick }, button.label);
  };
  return message.rows.map((row) => drawRow(row, drawButton));
}

export const drawHome = (home, on) => element("div", { className: "body" }, drawRows(home, on));

export function drawMessage(message, on) {
  const { author, replies } = message;
  const byline = element(
    "header",
    {},
    element("b", {}, author),
    message.isApp && element("span", { className: "badge" }, "APP"),
    element("time", {}, message.time),
    message.isPrivate && element("span", { className: "visibility" }, "Only visible to you"),
  );
  const threadLink = element(
    "button",
    { className: "replies", onclick: () => on.openThread(message) },
    `${replies} ${replies === 1 ? "reply" : "replies"}`,
  );
  const rows = drawRows(message, on);
  return element(
    "article",
    { className: message.isPrivate ? "private" : "", ariaLabel: `Message from ${author}` },
    element("div", { className: `avatar ${author}`, ariaHidden: "true" }, !message.isApp && author[0]),
    element("div", { className: "body" }, byline, rows, message.files.map(drawFile), replies && threadLink),
    drawMenu(message, on),
  );
}
