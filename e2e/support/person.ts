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

  button(name: string): Locator {
    return this.page.getByRole("button", { name });
  }

  link(name: string): Locator {
    return this.page.getByRole("link", { name });
  }

  region(name: string): Locator {
    return this.page.getByRole("region", { name, exact: true });
  }

  async fill(fields: Record<string, string>): Promise<void> {
    for (const [label, value] of Object.entries(fields)) {
      await this.field(label).fill(value);
    }
  }

  /** Fills in a form, presses its button, and returns the page that it leads to. */
  async submit(button: string, fields: Record<string, string> = {}): Promise<Response> {
    await this.fill(fields);
    const [answer] = await Promise.all([
      this.page.waitForResponse((response) => response.request().isNavigationRequest() && response.status() !== 303),
      this.page.waitForEvent("load"),
      this.button(button).click(),
    ]);
    return answer;
  }

  /** Returns a function that clicks where `target` is now, whichever page is there by then. */
  async aimAt(target: Locator): Promise<() => Promise<void>> {
    await target.hover();
    const { x, y, width, height } = (await target.boundingBox())!;
    return () => this.page.mouse.click(x + width / 2, y + height / 2);
  }

  async follow(link: string): Promise<void> {
    await Promise.all([this.page.waitForEvent("load"), this.link(link).click()]);
  }

  /** Unlike `page.reload()`, this works while a form is waiting for its answer. */
  async pressReload(): Promise<void> {
    const devtools = await this.page.context().newCDPSession(this.page);
    await Promise.all([this.page.waitForEvent("load"), devtools.send("Page.reload")]);
  }

  /** A page from the back/forward cache fires no `load` event. */
  async go(way: "goBack" | "goForward"): Promise<void> {
    await this.page[way]({ waitUntil: "commit" });
    await expect(this.page.getByRole("contentinfo")).toBeVisible();
  }

  /** Presses Back once for each heading, and checks that the page has it. */
  async goBackThrough(...headings: string[]): Promise<void> {
    for (const heading of headings) {
      await this.go("goBack");
      await expect(this.heading).toHaveText(heading);
    }
  }

  async openTab(): Promise<Person> {
    return new Person(await this.page.context().newPage());
  }

  async tryPassword(email: string, password: string): Promise<Response> {
    if (!(await this.field("Password").isVisible())) await this.page.goto("/login?other");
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
