// The views, in the order of the navigation. The first is the one that opens.

import type { View } from "../lib/view.ts";
import { bots } from "./bots/index.tsx";
import { chat } from "./chat.tsx";
import { history } from "./history/index.tsx";
import { runs } from "./runs/index.tsx";
import { specialists } from "./specialists/index.tsx";
import { teams } from "./teams/index.tsx";
import { timeline } from "./timeline/index.tsx";
import { workflows } from "./workflows/index.tsx";
import { workspace } from "./workspace.tsx";

export const VIEWS: [View, ...View[]] = [chat, bots, specialists, teams, workflows, runs, timeline, history, workspace];
