// How far a long run is. A terminal gets one line that is kept up to date, and a log gets a line whenever it falls silent.
import type { Activity, Listeners, Notice } from "../text/logger.js";
import { printable } from "../text/words.js";
import { printNotice } from "./terminal.js";

const TICK = 1000;
const LONGEST_SILENCE = 10_000;
const ERASE = "\r\x1b[K";

const stepText = ({ number, total }: NonNullable<Activity["step"]>): string =>
  `Step ${number}${total === undefined ? "" : ` of ${total}`}`;

function activityText({ step, waitsFor }: Activity): string {
  const doing = waitsFor === undefined ? (step?.title ?? "") : `${step ? "waiting" : "Waiting"} for ${waitsFor}`;
  return `${step ? `${stepText(step)}: ` : ""}${doing}`;
}

/** The timer is the process's own, so a call that hangs does not silence it. */
export function progressListeners(): Listeners & { readonly onProgress: (done: number, total: number) => void } {
  const { stderr } = process;
  let activity: Activity = {};
  let [since, spoke] = [0, 0];
  let timer: NodeJS.Timeout | undefined;
  // Whatever is printed next starts at the left edge, and so must find the line empty.
  const draw = (text: string, ending = ""): void => {
    const room = (stderr.columns || 80) - 1 - ending.length;
    const line = printable(text);
    if (stderr.isTTY) stderr.write(`${ERASE}${line.length > room ? `${line.slice(0, room - 3)}...` : line}${ending}\r`);
  };
  const onNotice = (notice: Notice): void => {
    if (timer) draw("");
    printNotice(notice);
    spoke = performance.now();
  };
  const tick = (): void => {
    const [text, time] = [activityText(activity), ` (${Math.round((performance.now() - since) / 1000)} s)`];
    if (stderr.isTTY) draw(text, time);
    else if (performance.now() - spoke >= LONGEST_SILENCE) onNotice({ level: "note", message: text + time });
  };
  const onActivity = (next: Activity): void => {
    const { step, waitsFor } = next;
    if (step && step !== activity.step) onNotice({ level: "note", message: `${stepText(step)}: ${step.title}.` });
    [activity, since] = [next, performance.now()];
    clearInterval(timer);
    draw("");
    timer = (step ?? waitsFor) ? setInterval(tick, TICK).unref() : undefined;
  };
  const onProgress = (done: number, total: number): void => {
    if (total > 1) draw(done < total ? `${done} of ${total} clusters` : "");
  };
  return { onNotice, onActivity, onProgress };
}
