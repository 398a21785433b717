// The answer panel: streamed text, then the complete answer with its sources.

import { streamEvents } from "../api.js";
import { createExternalLink, replaceChildren, h, isHttpUrl } from "../dom.js";
import { renderMarkdown } from "../markdown.js";
import { EDITION_NAMES, renderSourceLabels } from "../source-labels.js";
import { renderErrorState, renderLoadingState } from "../states.js";

const BADGE_BY_OUTCOME = {
  answered: null,
  quoted: ["warn", "Quoted word for word"],
  no_answer: ["warn", "Not in the knowledge base"],
  needs_clarification: ["busy", "More detail needed"],
  failed: ["bad", "Failed"],
};

/** `onAnswer` receives each complete answer, and null when a new question starts. */
export function createAnswerPanel({ onRerun, onEditionChange, onReply, onAnswer }) {
  let abortController;

  const badges = h("div.row");
  const body = h("div.stack.tight", { "aria-live": "polite" });
  const header = h("div.row.space-between", h("h2", "Answer"), badges);
  const element = h("section.card.stack.tight.answer", { hidden: true }, header, body);

  async function ask(request) {
    abortController?.abort();
    const { signal } = (abortController = new AbortController());
    element.hidden = false;
    body.ariaBusy = "true";
    replaceChildren(badges);
    replaceChildren(body, renderLoadingState("Searching"));
    onAnswer(null);
    try {
      const answer = await streamAnswer(body, request, signal);
      replaceChildren(badges, renderBadges(answer));
      replaceChildren(
        body,
        renderAnswer(answer),
        answer.outcome === "needs_clarification"
          ? renderReplyForm(onReply)
          : renderEditionRow(answer, onEditionChange),
      );
      body.querySelector("input")?.focus();
      onAnswer(answer);
    } catch (error) {
      if (signal.aborted) return;
      replaceChildren(body, renderErrorState(error, onRerun));
    }
    body.ariaBusy = "false";
  }

  return { element, ask };
}

async function streamAnswer(body, request, signal) {
  let text = "";
  for await (const { name, data } of streamEvents("ask", { ...request, stream: true }, signal)) {
    if (name === "answer") return data;
    if (name === "error") throw new Error(data.detail);
    if (name === "text") text += data.text;
    if (name === "reset") text = "";
    const status = name === "status" && h("p.status", data.text);
    // Only the final event lists the URLs that occur in the evidence.
    const partialAnswer = text && renderMarkdown(text, { canLink: () => false });
    replaceChildren(body, partialAnswer, status || (!text && renderLoadingState()));
  }
  throw new Error("The answer was cut off.");
}

function renderAnswer({ answer, sources, notes, links, masked }) {
  const renderCitation = (number) =>
    sources[number - 1] && renderSourceLink(sources[number - 1], h("span.citation", number));
  return [
    renderMarkdown(answer, { canLink: (url) => links.includes(url), renderCitation }),
    masked.length > 0 &&
      h("p.notice", `Masked before anything was sent on or stored: ${masked.join(", ")}.`),
    notes.map((note) => h("p.notice", note)),
    sources.length > 0 &&
      h("ol.plain.stack.sources", { "aria-label": "Sources" }, sources.map(renderSource)),
  ];
}

function renderSource(source, index) {
  const details = h("div.row", renderSourceLink(source, source.title), renderSourceLabels(source));
  return h("li", h("span.citation", index + 1), details);
}

/** Link to the original document, or else to the stored copy. An owner or an error guide has neither. */
function renderSourceLink({ url, guide_id, title }, label) {
  const documentHash = `#/knowledge/${guide_id}`;
  if (isHttpUrl(url) && !url.endsWith(documentHash)) return createExternalLink(url, label);
  return guide_id ? h("a", { href: documentHash, title }, label) : h("span", { title }, label);
}

/** Name the edition that the answer assumed, and offer the others if an edition affects it. */
function renderEditionRow({ edition, edition_reason, sources }, onEditionChange) {
  if (!edition && !sources.some((source) => source.edition)) return null;
  const renderButton = ([value, name]) =>
    value !== edition &&
    h("button", { type: "button", onclick: () => onEditionChange(value) }, `Answer for ${name}`);
  const description = edition
    ? [h("strong", `For ${EDITION_NAMES[edition]}`), edition_reason && ` · ${edition_reason}`]
    : "The steps can depend on your edition of AEM.";
  return h(
    "div.row.space-between.edition",
    h("p.muted.small", description),
    h("div.row", Object.entries(EDITION_NAMES).map(renderButton)),
  );
}

function renderReplyForm(onReply) {
  const input = h("input.field", { required: true, dir: "auto", "aria-label": "Your reply" });
  function onsubmit(event) {
    event.preventDefault();
    if (input.value.trim()) onReply(input.value.trim());
  }
  return h("form.row.reply", { onsubmit }, input, h("button.primary", "Reply"));
}

function renderBadges({ outcome, cached }) {
  const [badgeClass, label] = BADGE_BY_OUTCOME[outcome] ?? [];
  return [
    label && h(`span.badge.${badgeClass}`, label),
    cached && h("span.badge.good", "From the cache"),
  ];
}
