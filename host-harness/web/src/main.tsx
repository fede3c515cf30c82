import { render } from "preact";
import { followChanges } from "./lib/feed.ts";
import { Shell } from "./shell.tsx";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/messages.css";
import "./styles/figures.css";
import "./styles/bots.css";
import "./styles/timeline.css";

followChanges();
render(<Shell />, document.body);
