// The Insights view: usage statistics and knowledge gaps.

import { getJson } from "../api.js";
import { createRadioGroup } from "../radio-group.js";
import { h } from "../dom.js";
import {
  formatRelativeTime,
  formatCount,
  formatDollars,
  formatDuration,
  formatPercent,
  formatCountWithNoun,
} from "../format.js";
import { renderEmptyState, createLoader } from "../states.js";
import { createChart } from "./chart.js";

const METRICS = [
  { title: "Questions", field: "questions", format: formatCount, color: "var(--accent)" },
  {
    title: "Answer rate",
    field: "answer_rate",
    format: formatPercent,
    color: "var(--good)",
    axisMax: 1,
  },
  {
    title: "Quoted without Claude",
    field: "quote_rate",
    format: formatPercent,
    color: "var(--keyword)",
    axisMax: 1,
  },
  {
    title: "Cache rate",
    field: "cache_rate",
    format: formatPercent,
    color: "var(--accent)",
    axisMax: 1,
  },
  {
    title: "Cost of Claude",
    field: "cost",
    format: formatDollars,
    color: "var(--keyword)",
    nullLabel: "unknown",
  },
];

export function createInsightsView() {
  let days = "30";

  const body = h("div.stack");
  const load = createLoader(body, async (signal) =>
    renderReport(await getJson("report", { days }, signal)),
  );
  const period = createRadioGroup(
    "Period",
    { 7: "7 days", 30: "30 days", 90: "90 days" },
    (selectedDays) => {
      days = selectedDays;
      load();
    },
  );
  period.select(days);

  const header = h("header.row.space-between", h("h1", "Insights"), period.element);
  return { element: h("div.stack", header, body), onEnter: load };
}

function renderReport({ totals, by_day, gaps }) {
  if (totals.questions === 0) {
    const hint = "Charts and gaps appear here once people ask, in Slack or on this page.";
    return h("div.card", renderEmptyState("No questions in this period", hint));
  }
  const renderChart = ({ field, ...metric }) =>
    createChart({
      ...metric,
      total: metric.format(totals[field]),
      points: by_day.map((day) => ({ date: day.date, value: day[field] })),
    });
  return [
    h("div.charts", METRICS.map(renderChart)),
    renderSummary(totals),
    renderGapList(gaps, totals),
  ];
}

function renderSummary(totals) {
  const { median_seconds, p95_seconds, helpful, unhelpful, escalated } = totals;
  const details = [
    `${formatCount(totals.answered)} answered, ${formatCount(totals.quoted)} quoted, ` +
      `${formatCount(totals.needs_clarification)} asked for details, ` +
      `${formatCount(totals.unanswered)} had no answer`,
    `${formatDuration(median_seconds * 1000)} to answer (${formatDuration(p95_seconds * 1000)} at p95)`,
    `${formatCount(helpful)} rated up, ${formatCount(unhelpful)} down`,
    `${formatCount(escalated)} sent to a person`,
  ];
  return h("p.muted.small", `${details.join(" · ")} · Days are in UTC.`);
}

function renderGapList(gaps, totals) {
  const privacyNote =
    totals.private > 0 &&
    ` Private questions (${formatCount(totals.private)}) are only counted, unless askers send them.`;
  return h(
    "section.card.stack",
    h(
      "header",
      h("h2", "Gaps"),
      h("p.muted.small", "Unanswered and badly rated questions, grouped by meaning.", privacyNote),
    ),
    gaps.length > 0
      ? h("ol.plain.divided", gaps.map(renderGap))
      : renderEmptyState("No gaps", "Nothing that may be shown here is waiting for a guide."),
  );
}

function renderGap({ text, also_asked_as, count: askCount, badly_rated, last_asked }) {
  const details = [
    `Last asked ${formatRelativeTime(last_asked)}`,
    badly_rated > 0 && `${formatCount(badly_rated)} rated down`,
    ...also_asked_as.map((questionText) => `“${questionText}”`),
  ];
  const description = h("p.muted.small", details.filter(Boolean).join(" · "));
  const countBadge = h("span.badge.warn", formatCountWithNoun(askCount, "time"));
  return h("li.item", h("div", h("h3", { dir: "auto" }, text), description), countBadge);
}
