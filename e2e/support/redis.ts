import { randomInt } from "node:crypto";
import { Program } from "./program";

export class Redis {
  private program?: Program;

  private constructor(
    private readonly port: number,
    private readonly folder: string,
  ) {}

  /** Its port is below those that the kernel hands out, so it stays free while Redis is dead. */
  static async start(folder: string, tries = 5): Promise<Redis> {
    const redis = new Redis(randomInt(12_000, 32_000), folder);
    try {
      await redis.startEmpty();
      return redis;
    } catch (error) {
      if (tries === 1) throw error;
      return Redis.start(folder, tries - 1);
    }
  }

  get url(): string {
    return `redis://127.0.0.1:${this.port}`;
  }

  async startEmpty(): Promise<void> {
    const args = ["--bind", "127.0.0.1", "--port", `${this.port}`, "--save", ""];
    this.program = new Program("redis-server", args, {}, this.folder);
    await this.program.prints(/Ready to accept connections/);
  }

  async kill(): Promise<void> {
    await this.program?.end("SIGKILL");
  }
}
