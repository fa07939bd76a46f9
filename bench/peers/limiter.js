import { once } from "node:events";
import { Redis } from "ioredis";
import { RateLimiterRedis } from "rate-limiter-flexible";

export const LIMIT = 1_000_000_000;

/**
 * @param {string} url
 * @param {boolean} enableAutoPipelining
 */
export async function connect(url, enableAutoPipelining) {
  const redis = new Redis(url, { enableOfflineQueue: false, enableAutoPipelining });
  await once(redis, "ready");
  return { redis, limiter: new RateLimiterRedis({ storeClient: redis, points: LIMIT, duration: 3600 }) };
}
