import { call, messageOf } from "../api.js";
import { h } from "../dom.js";
import { forget, notify, query } from "../live.js";
import { field, form } from "../parts/forms.js";
import { ICON } from "../parts/layout.js";

/** @param {string} [token] Without one, the session is over. */
function setSession(token) {
  token ? localStorage.setItem("token", token) : localStorage.removeItem("token");
  forget(() => true);
  notify("");
}

/** @param {v1.Given<v1.LoginRequest>} request */
export const logIn = (request) =>
  call("Login", request).then(
    (token) => setSession(token.secret),
    (error) => notify(messageOf(error), true),
  );

/** @param {v1.Cluster} cluster */
export async function logOut({ logout_uri }) {
  if (localStorage.getItem("token")) await call("Logout", {});
  setSession();
  if (logout_uri) location.href = logout_uri;
}

export function loginPage() {
  /** @type {{cluster: string, oidc: boolean, external: string} | undefined} */
  const ways = query("logins", "", async () => (await fetch("/logins.json")).json(), {
    still: true,
  });
  return h(
    "main.login",
    null,
    h(
      "div.card",
      null,
      form(
        ({ user, password }) => logIn({ user, password }),
        h("img", { src: ICON, alt: "", width: 44 }),
        h("h1", null, `Log in to ${ways?.cluster || "Drover"}`),
        field("User", { name: "user", required: true, autofocus: true, autocomplete: "username" }),
        field("Password", {
          name: "password",
          type: "password",
          required: true,
          autocomplete: "current-password",
        }),
        h("button.primary", null, "Log in"),
        ways?.oidc && h("a.button", { href: "/oidc/sso?console" }, "Use single sign-on"),
        ways?.external &&
          h(
            "a.button",
            { href: ways.external, onclick: () => setSession() },
            "Use your organisation's login",
          ),
      ),
    ),
  );
}
