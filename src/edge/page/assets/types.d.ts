/** A room's answer, as docs/fan-api.md describes it. */
interface Status {
  state: 'outside' | 'before_open' | 'waiting' | 'admitted' | 'sold_out' | 'closed';
  ahead: number | null;
  wait_seconds: [number, number] | null;
  poll_after_ms: number;
  paused: boolean;
  pause_reason?: string | null;
  message: string | null;
  opens_at: string | null;
  opens_in_ms?: number;
  commitment?: string;
  stock: Record<string, { state: string; available?: number }> | null;
  chance: string | null;
  challenge?: { value: string; bits: number } | null;
}

/** The `[line]` table of the fan's language, and its tag. The gateway puts both in front of a script. */
declare const TEXT: Record<string, string>;
declare const LANGUAGE: string;

interface Window {
  Anteroom: object;
}
