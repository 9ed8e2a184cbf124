import { Install } from "../pipeline/install.js";
import { type PushRequest, type PushToken, pushTokens } from "../pipeline/push-tokens.js";
import type { Settings } from "../pipeline/settings.js";
export async function runPushTokens(settings: Settings, request: PushRequest): Promise<PushToken[]> {
  return pushTokens(await Install.open(settings), request);
}
