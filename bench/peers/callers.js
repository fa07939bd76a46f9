// The twin of ../src/callers.rs.

const TIME_EVERY = 16;

/**
 * Has so many callers make decisions until `isOver`. With several limiters, the callers are divided between them.
 *
 * @param {import("rate-limiter-flexible").RateLimiterAbstract[]} limiters
 * @param {number} callers
 * @param {number} keys
 * @param {(decisions: number) => boolean} isOver
 */
export async function call(limiters, callers, keys, isOver) {
  let decisions = 0;
  /** @type {number[]} */
  const times = [];
  const start = performance.now();
  const running = Array.from({ length: callers }, async (_, caller) => {
    const limiter = limiters[caller % limiters.length];
    while (!isOver(decisions)) {
      for (let turn = 0; turn < TIME_EVERY; turn++) {
        const k = (decisions++ * 7919) % keys;
        const key = `10.${k >> 16}.${(k >> 8) & 255}.${k & 255}`;
        const start = turn === TIME_EVERY / 2 ? performance.now() : 0;
        await limiter.consume(key);
        if (start) times.push(performance.now() - start);
      }
    }
  });
  await Promise.all(running);
  const per_second = (decisions / (performance.now() - start)) * 1000;
  times.sort((a, b) => a - b);
  const [median_us, p99_us] = [0.5, 0.99].map((share) => times[Math.floor(times.length * share)] * 1000);
  return { decisions, per_second, median_us, p99_us };
}

/** @param {number} seconds */
export function after(seconds) {
  const start = performance.now();
  return () => performance.now() - start >= seconds * 1000;
}
