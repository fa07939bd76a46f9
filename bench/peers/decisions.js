// Decisions on Redis. Arguments: the Redis URL, callers, keys, seconds, 1 to turn on auto-pipelining, and 1 to add
// an insurance limiter.
import { after, call } from "./callers.js";
import { connect } from "./limiter.js";

const [callers, keys, seconds, pipelining, insurance] = process.argv.slice(3).map(Number);
const { redis, limiter } = await connect(process.argv[2], pipelining === 1, insurance === 1);

const warmUp = await call([limiter], callers, keys, (decisions) => decisions >= keys);
const run = await call([limiter], callers, keys, after(seconds));
console.log(JSON.stringify({ ...run, decisions: warmUp.decisions + run.decisions }));
redis.disconnect();
