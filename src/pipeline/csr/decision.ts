// What became of a certificate request.

export interface Decision {
  readonly cluster: string;
  readonly name: string;
  readonly requester: string;
  readonly decision: "approved" | "signed" | "failed" | "ignored" | "error";
  readonly rule?: string | undefined;
  readonly reason: string;
}

export type Ruling = Pick<Decision, "decision" | "rule" | "reason">;
