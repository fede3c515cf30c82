import { render } from "preact";
import { followChanges } from "./lib/feed.ts";
import { Shell } from "./shell.tsx";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/messages.css";
import "./styles/figures.css";

followChanges();
render(<Shell />, document.body);
