import { expect, type Locator } from "@playwright/test";
import type { Person } from "./person";

/** What one of the lab's servers has counted for one policy, since that server started. */
export interface Metrics {
  allowed: number;
  refused: number;
  alerts: number;
  isRedisDown: boolean;
  /** Where its decisions came from, such as `redis` and `local`. */
  sources: string[];
}

/** The lab's page, as a visitor uses it. */
export class Lab {
  private constructor(readonly visitor: Person) {}

  /** Returns when the island is running, which its first poll shows. */
  static async open(visitor: Person): Promise<Lab> {
    await Promise.all([visitor.page.waitForResponse(/\/lab\/state/), visitor.page.goto("/lab")]);
    return new Lab(visitor);
  }

  get requests(): Locator {
    return this.visitor.region("The requests");
  }

  get status(): Locator {
    return this.visitor.page.getByRole("status");
  }

  /** A mode's button has a note after its name, so only the start of the label is matched. */
  button(name: string): Locator {
    return this.visitor.page.getByRole("button", { name: new RegExp(`^${name}`) });
  }

  /** A box in the drawing of the system. */
  part(name: string): Locator {
    return this.visitor.region("The system").getByRole("group", { name, exact: true });
  }

  caption(who: string): Locator {
    return this.requests.locator(`dt:text-is("${who}") + dd`);
  }

  marks(kind: string): Locator {
    return this.requests.locator(`.requests .mark.${kind}`);
  }

  /** Uses the keyboard. Returns when the action is over, and the page shows its outcome. */
  async press(name: string): Promise<void> {
    await expect(this.button(name)).toBeEnabled();
    const posted = this.visitor.page.waitForRequest((request) => request.method() === "POST");
    await this.button(name).press("Enter");
    await posted;
    await this.isIdle();
  }

  async isIdle(): Promise<void> {
    await expect(this.visitor.page.locator("[aria-busy], .doing .waiting")).toHaveCount(0, { timeout: 180_000 });
    await expect(this.status).toHaveText(/^$|^The picture is full/);
  }

  /** Follows the page's link to the metrics of server A or B. */
  async metrics(server: string, policy: string): Promise<Metrics> {
    const url = await this.visitor.link(`server ${server}`).getAttribute("href");
    const lines = (await (await this.visitor.page.request.get(url ?? "")).text()).split("\n");
    const sum = (matching: string[]) => matching.reduce((total, line) => total + Number(line.split(" ")[1]), 0);
    const named = (start: string) => lines.filter((line) => line.startsWith(`catraca_${start}`));
    const decisions = named(`decisions_total{policy="${policy}"`);
    const allowed = decisions.filter((line) => line.includes('outcome="allowed"'));
    return {
      allowed: sum(allowed),
      refused: sum(decisions) - sum(allowed),
      alerts: sum(named('events_total{event="store_down"')),
      isRedisDown: sum(named("breaker_open")) === 1,
      sources: decisions.map((line) => /source="(\w+)"/.exec(line)?.[1] ?? ""),
    };
  }
}
