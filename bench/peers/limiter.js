import { once } from "node:events";
import { Redis } from "ioredis";
import { RateLimiterMemory, RateLimiterRedis } from "rate-limiter-flexible";

export const LIMIT = 1_000_000_000;

/**
 * @param {string} url
 * @param {boolean} enableAutoPipelining
 * @param {boolean} insured whether a limiter in memory takes over when Redis fails
 */
export async function connect(url, enableAutoPipelining, insured = false) {
  const redis = new Redis(url, { enableOfflineQueue: false, enableAutoPipelining });
  await once(redis, "ready");
  const rate = { points: LIMIT, duration: 3600 };
  const insuranceLimiter = insured ? new RateLimiterMemory(rate) : undefined;
  return { redis, limiter: new RateLimiterRedis({ storeClient: redis, insuranceLimiter, ...rate }) };
}
