// A workspace in the middle of a day's work, with something in every view.

import type { Site } from "./site.ts";

const ROLES = {
  Architect: "Design the smallest change that meets the goal, and name its risks.",
  Backend: "Change the service and its migrations, with tests.",
  Frontend: "Change the booking pages, with tests.",
  Writer: "Write the release notes and update the manual.",
  Reviewer: "Check the result against the goal, and reject what is not shown to work.",
};

const member = ([name, systemPrompt]: [string, string]) => ({
  id: name,
  name,
  systemPrompt,
  provider: "default",
  model: "default",
});

export const RECIPE = {
  format: "agent-team-gui/recipe",
  version: 1,
  exportedAt: 0,
  squad: {
    id: "delivery",
    name: "Feature delivery",
    members: Object.keys(ROLES),
    collabNote: "Backend and Frontend work side by side, once the design is settled.",
    executionMode: "parallel",
    memberSelectionMode: "adaptive",
    qualityGate: {
      reviewerAgentId: "Reviewer",
      repairAgentId: "Backend",
      maxRounds: 1,
      criteria: "Every claim has a test.",
    },
  },
  agents: Object.entries(ROLES).map(member),
};

const TASKS = {
  Architect: "Design partial refunds: the data model, the API and the failure cases.",
  Backend: "Add the refunds endpoint and its migration.",
  Frontend: "Add the refund form to the booking page.",
  Writer: "Describe partial refunds in the manual.",
};

const AFTER = { Architect: [], Backend: ["Architect"], Frontend: ["Architect"], Writer: ["Backend", "Frontend"] };

export const PLAN = JSON.stringify({
  decision: "run",
  reason: "It touches the service and the pages.",
  summary: "Settle the design, build both halves side by side, then document them.",
  memberOrder: Object.keys(TASKS),
  assignments: Object.entries(TASKS).map(([agentId, task]) => ({ agentId, task, dependsOn: AFTER[agentId] })),
});

export const handoff = (summary: string, more?: object) =>
  JSON.stringify({ summary, deliverables: [], risks: [], changedFiles: [], ...more });

/** Answers the steps of a run that has its plan, and both rounds of its review. */
export async function finishRun(site: Site, from = 0): Promise<void> {
  const answers = {
    Architect: handoff("A refund is a row of its own, keyed by an idempotency token."),
    Backend: handoff("`POST /refunds` is in, with a migration."),
    Frontend: handoff("The booking page has a refund form."),
    Writer: handoff("The manual has a **Refunds** page, with both failure cases.", {
      deliverables: ["A page on refunds", "Release notes for 2.4"],
      risks: ["The screenshots show the old form"],
      changedFiles: ["docs/refunds.md"],
    }),
  };
  for (const [name, answer] of Object.entries(answers).slice(from)) (await site.asked(ROLES[name])).say(answer);
  const verdict = (approved: boolean, feedback: string) => JSON.stringify({ approved, feedback });
  (await site.asked(ROLES.Reviewer)).say(verdict(false, "Nothing tests a refund larger than the payment."));
  (await site.asked(ROLES.Backend)).say(handoff("Added the missing test, and a check."));
  (await site.asked(ROLES.Reviewer)).say(verdict(true, "Each claim now has a test."));
}

export const roleOf = (name: keyof typeof ROLES) => ROLES[name];

const FINDINGS = `Checkout slowed down on **Tuesday at 14:10**, when the fare cache was turned off.

| Step | Before | After |
|---|--:|--:|
| Fare lookup | 40 ms | 1,310 ms |
| Seat hold | 85 ms | 90 ms |
| Payment | 420 ms | 415 ms |

Turning it on again needs one line in \`config/fares.toml\`:

\`\`\`toml
cache_seconds = 300
\`\`\`

I have asked **Analyst** how many bookings this cost.`;

const OPINIONS = [
  [
    "Economist",
    "Weekday sailings leave **38% empty**. A 15% discount before 9:00 pays for itself if one commuter in twelve moves to an earlier boat.",
  ],
  [
    "Skeptic",
    "That assumes people *can* move. Two things to check first:\n\n1. School runs fix most morning trips.\n2. Season tickets already get 20% off, so the discount reaches fewer people than it seems.",
  ],
  [
    "Economist",
    "Fair. Without season tickets the break-even is one in seven. I would try it on the northern route alone, for six weeks.",
  ],
];

async function discuss(site: Site): Promise<string> {
  const seats = { Economist: "Estimate the effect on revenue", Skeptic: "Find the weakest assumption" };
  for (const name of Object.keys(seats)) await site.call("agent", { action: "start", name });
  const members = Object.entries(seats).map(([agentId, role]) => ({ agentId, role }));
  const brief = "Decide whether to discount early sailings this spring.";
  const { teamId } = await site.call("team", { action: "create", name: "Pricing review", brief, members });
  await site.call("team", {
    action: "run",
    teamId,
    instruction: "Should we discount early sailings?",
    mode: "roundRobin",
    rounds: 3,
  });
  for (const [name, text] of OPINIONS) (await site.asked(`You are ${name}`)).say(text);
  const speaking = await site.asked("You are Skeptic");
  await site.call("post", { teamId, text: "Season tickets are 31% of morning trips.", replyTo: 2 });
  speaking.begin("Six weeks would span the school holidays, so");
  return teamId;
}

export async function fill(site: Site) {
  site.scratch.write("logs/deploys.txt", "Tue 14:10 fares: cache_seconds = 0\n");
  await site.call("session", { action: "send", text: "Why did checkout get slow this week?" });
  (await site.model.coordinator()).call("grep", { pattern: "fares", path: "logs" });
  const task = "Count the bookings that were abandoned at checkout since Tuesday.";
  (await site.model.coordinator()).call("pbot_agent", { action: "start", name: "Analyst", message: task });
  (await site.model.coordinator()).say(FINDINGS);
  (await site.model.specialist()).call("read", { path: "logs/deploys.txt" });
  (await site.model.specialist()).call("ask_user", {
    question: "Should I count bookings that were finished later by phone?",
  });
  for (const name of ["翻译", "Archivist"]) await site.call("agent", { action: "start", name });
  await site.call("agent", { action: "stop", agentId: "Archivist" });
  const teamId = await discuss(site);

  await site.call("workflow", { action: "import", document: RECIPE, expectedRevision: 0 });
  const start = async (task: string) => {
    const { id } = await site.call("workflow", { action: "run", workflowId: "delivery", task });
    (await site.asked(task)).say(PLAN);
    return id;
  };
  const endedRun = await start("Let passengers refund part of a booking.");
  await finishRun(site);
  await site.call("workflow", { action: "wait", runId: endedRun });
  const liveRun = await start("Let agents refund part of a group booking.");
  (await site.asked(ROLES.Architect)).say(handoff("Group refunds reuse the refund row."));
  (await site.asked(ROLES.Frontend)).say(handoff("The form lists each passenger."));
  await site.asked(ROLES.Backend);
  const { agentId } = await site.call("agent", { action: "status", agentId: "Analyst" });
  return { agentId, teamId, endedRun, liveRun };
}
