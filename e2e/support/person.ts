import { expect, type Locator, type Page, type Response } from "@playwright/test";
import { PASSWORD } from "./site";

/** Someone with a browser of their own. */
export class Person {
  constructor(readonly page: Page) {}

  get heading(): Locator {
    return this.page.getByRole("heading", { level: 1 });
  }

  get main(): Locator {
    return this.page.getByRole("main");
  }

  get alert(): Locator {
    return this.page.getByRole("alert");
  }

  field(label: string): Locator {
    return this.page.getByLabel(label, { exact: true });
  }

  region(name: string): Locator {
    return this.page.getByRole("region", { name, exact: true });
  }

  /** Fills in a form, presses its button, and returns the answer to the post. */
  async submit(button: string, fields: Record<string, string> = {}): Promise<Response> {
    for (const [label, value] of Object.entries(fields)) {
      await this.field(label).fill(value);
    }
    const [answer] = await Promise.all([
      this.page.waitForResponse((response) => response.request().method() === "POST"),
      this.page.waitForEvent("load"),
      this.page.getByRole("button", { name: button }).click(),
    ]);
    return answer;
  }

  async tryPassword(email: string, password: string): Promise<Response> {
    if (!(await this.field("Password").isVisible())) await this.page.goto("/login");
    return this.submit("Sign in", { Email: email, Password: password });
  }

  async signIn(email: string, password = PASSWORD): Promise<void> {
    await this.tryPassword(email, password);
    await this.isSignedInAs(email);
  }

  async isSignedInAs(email: string): Promise<void> {
    await expect(this.main).toContainText(`signed in as ${email}`);
  }

  /** Returns the status of each wrong password. */
  async guess(email: string, times: number): Promise<number[]> {
    const statuses = [];
    while (statuses.length < times) statuses.push((await this.tryPassword(email, "a guess")).status());
    return statuses;
  }

  async isLockedOut(): Promise<void> {
    await this.page.goto("/login");
    await expect(this.heading).toHaveText("Sign-in is paused");
  }

  async sendNote(subject: string): Promise<number> {
    await this.page.goto("/notifications");
    return (await this.submit("Send the note", { Subject: subject, Note: "Hello." })).status();
  }

  /** Calls the API from the page, and returns the statuses. */
  callApi(path: string, times: number): Promise<number[]> {
    return this.page.evaluate(
      ({ path, times }) => Promise.all(Array.from({ length: times }, async () => (await fetch(path)).status)),
      { path, times },
    );
  }
}

export const repeat = (status: number, times: number): number[] => Array<number>(times).fill(status);
