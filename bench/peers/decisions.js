// The twin of ../src/callers.rs. Arguments: the Redis URL, callers, keys, seconds, 1 to turn on
// auto-pipelining, and 1 to add an insurance limiter.
import { connect } from "./limiter.js";

const TIME_EVERY = 16;
const [callers, keys, seconds, pipelining, insurance] = process.argv.slice(3).map(Number);
const { redis, limiter } = await connect(process.argv[2], pipelining === 1, insurance === 1);

/** @param {(decisions: number) => boolean} isOver */
async function call(isOver) {
  let decisions = 0;
  /** @type {number[]} */
  const times = [];
  const caller = async () => {
    while (!isOver(decisions)) {
      for (let turn = 0; turn < TIME_EVERY; turn++) {
        const k = (decisions++ * 7919) % keys;
        const key = `10.${k >> 16}.${(k >> 8) & 255}.${k & 255}`;
        const start = turn === TIME_EVERY / 2 ? performance.now() : 0;
        await limiter.consume(key);
        if (start) times.push(performance.now() - start);
      }
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return { decisions, times };
}

const warmUp = await call((decisions) => decisions >= keys);
const start = performance.now();
const { decisions, times } = await call(() => performance.now() - start >= seconds * 1000);
const per_second = (decisions / (performance.now() - start)) * 1000;
times.sort((a, b) => a - b);
const [median_us, p99_us] = [0.5, 0.99].map((share) => times[Math.floor(times.length * share)] * 1000);
console.log(JSON.stringify({ decisions: warmUp.decisions + decisions, per_second, median_us, p99_us }));
redis.disconnect();
