//! One file for each kind of page.

mod breakdown;
pub mod groups;
pub mod letter;
pub mod letters;
pub mod overview;
pub mod plan;
pub mod records;
pub mod run;
pub mod topic;

use axum::http::StatusCode;
use maud::html;

use super::layout::Page;
use super::parts;

/// `next` is the page that was asked for.
pub fn sign_in(next: &str, name: Option<&str>, has_failed: bool) -> Page {
    let body = html! {
        form.card.sign-in method="post" action="./sign-in" {
            h1 { "Sign in" }
            p.muted {
                "Dead letters can hold personal data, so this console asks for the token that it was started with."
            }
            @if has_failed { (parts::notice("bad", "That is not the token, or the name is missing.")) }
            input type="hidden" name="next" value=(next);
            label {
                "Your name, for the history" input name="name" value=[name] autocomplete="username" required autofocus;
            }
            label { "Token" input name="token" type="password" autocomplete="current-password" required; }
            button.primary { "Sign in" }
        }
    };
    Page { status: StatusCode::UNAUTHORIZED, title: "Sign in".into(), body, ..Page::default() }
}
