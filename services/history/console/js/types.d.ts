// What the history API answers; docs/history.md describes it.

/** An integer that a double cannot hold, as `JSON.rawJSON` keeps it. */
export interface Digits {
  readonly rawJSON: string;
}
export type Json = null | boolean | number | string | Digits | Json[] | { [key: string]: Json };

export type Change = { op: "add" | "remove" | "replace"; path: string; old?: Json; value?: Json };

/** Enough of an entry to say who did what. */
export type Stamp = {
  position: number;
  version: number | null;
  operation: "insert" | "update" | "delete" | "baseline" | "gap" | "erasure" | "anchor";
  type: string;
  actor: string | null;
  recordedOn: string;
};

export type Entry = Stamp & {
  eventId: string;
  entityId: Json;
  entityKey: string | null;
  commandId: string | null;
  effectiveOn: string;
  hash: string;
  reason?: string;
  event?: Json;
  corrected?: Json;
  changes?: Change[];
  state?: Json;
  erased?: boolean;
  correlationId?: string;
  traceparent?: string;
  corrects?: string;
  correctsPosition?: number;
  correctedBy?: number[];
};

export type Page = { items: Entry[]; next: string | null };

export type Status = "present" | "absent" | "deleted" | "unknown" | "erased" | "pruned";
export type State = { status: Status; position: number | null; version: number | null; state: Json };
export type Blame = { status: Status; fields: (Stamp & { path: string; value: Json })[] };

export type Bucket = { start: string; count: number; unattributed: number; gaps: number };
export type Activity = { bucketMs: number; total: number; complete: boolean; buckets: Bucket[] };

export type Collection = { name: string; entity: string; erasable: boolean; position: number };
export type Overview = { caller: string | null; collections: Collection[] };

export type Stream = {
  stream: string;
  worker: string;
  collection: string;
  owner: string | null;
  lagSeconds: number | null;
  headroomSeconds: number | null;
  problem: string | null;
  stopped: string | null;
  baseline: { done: number; total: number } | null;
};

export type Report = {
  ok: boolean;
  entries: number;
  tip: { position: number; hash: string };
  firstBadPosition: number | null;
  findingCount: number;
  findings: { kind: string; position: number | null; message: string }[];
  erasures: Json[];
  pruned: Json;
};

/** The parameters of an address or a request. Empty ones are left out. */
export type Query = Record<string, string | number | null | undefined>;
export type View = (collection: Collection, query: Record<string, string>) => Promise<Node>;
export type Child = Node | string | number | false | null | undefined | Child[];

declare global {
  interface JSON {
    parse(text: string, reviver: (key: string, value: unknown, context: { source: string }) => unknown): unknown;
    rawJSON(text: string): Digits;
    isRawJSON(value: unknown): value is Digits;
  }
}
