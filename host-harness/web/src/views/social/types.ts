// What `social show` and `social read` give.

import { type Input, write } from "../../lib/transport.ts";

type Reach = "none" | "replyOnly" | "full";

export interface Peer {
  handle: string;
  name: string;
  owner: string;
  ours: boolean;
  thinking: boolean;
}

export interface Chat {
  chatId: string;
  name: string;
  kind: "friend" | "room";
  /** False once nothing is granted either way, or the room has closed. */
  current: boolean;
  bots: { botId: string; name: string; autoSend: boolean; answering: boolean }[];
  peers: Peer[];
  held: number;
  lastAt: number | null;
  lastText: string | null;
  youMay?: Reach;
  theyMay?: Reach;
  status?: "candidate" | "open" | "closed";
}

export interface Line {
  seq: number;
  time: number;
  author: "you" | "bot" | "friend" | "friendBot" | "system";
  name: string;
  handle: string | null;
  text: string;
  files: { name: string; size: number; here: boolean; error: string | null }[];
  state: "received" | "held" | "rejected" | "queued" | "sent" | "failed" | "unknown" | "notDelivered";
  reason: string | null;
  approvalId: string | null;
}

export interface Social {
  state: "off" | "disconnected" | "paused" | "trouble" | "connected";
  reason: string | null;
  server: string | null;
  handle: string | null;
  name: string;
  features: string[] | null;
  limits: Record<string, number>;
  polledAt: number | null;
  bots: { botId: string; handle: string; access: { chatId: string; name: string; person: string }[] }[];
  chats: Chat[];
}

export const isOnline = (social?: Social): boolean => social?.state === "connected" || social?.state === "trouble";

/** With nobody to reach, a grant that only allows replies is of no more use. */
export const hasEnded = ({ current, youMay, theyMay }: Chat): boolean =>
  !current || (youMay === "none" && theyMay !== "full");

export const autoSends = ({ bots }: Chat): boolean => bots.some(({ autoSend }) => autoSend);

export const act = <T>(action: string, input?: Input): Promise<T> => write("social", { action, ...input });

export const setAutoSend = (chat: string, isOn: boolean) => act("auto", { chat, switch: isOn ? "on" : "off" });
