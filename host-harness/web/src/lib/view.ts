// What a view is. `views/index.ts` lists them.

import type { LucideIcon } from "lucide-preact";
import type { ComponentType } from "preact";
import type { Status } from "./types.ts";

export interface ViewProps {
  /** Kept up to date by the shell. */
  status: Status;
  /** What follows the view's id in the address. */
  path: string[];
}

export interface View {
  id: string;
  icon: LucideIcon;
  title(): string;
  /** A number to show in the navigation, such as how many are at work. */
  count?(status: Status): number;
  Page: ComponentType<ViewProps>;
}
