//! Requests that are signed in: what each hop carries, and what follows when one lands on the login page.

mod detect;
mod jar;

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, SET_COOKIE, USER_AGENT};
use url::Url;

pub use self::detect::Detect;
pub use self::jar::{Jar, parse_cookie};
pub use super::pages::BROWSER;
use super::{Client, Request, Response, redirect};
use crate::failure::{Failure, Result, Trouble};

/// A session that others use too may end again before a request has had its second try.
const MOST_TRIES: usize = 3;

/// Counts a session's sign-ins, so that a late answer is not held against a newer one.
pub type Round = u64;

/// A sign-in that requests can be sent under.
pub trait Session: Send + Sync {
    /// Signs in, if that is known to be needed.
    fn ready(&self, is_effect: bool) -> BoxFuture<'_, Result<Round>>;
    fn credentials<'a>(&'a self, url: &'a Url) -> BoxFuture<'a, Result<Credentials>>;
    /// Is given the `Set-Cookie` lines of each answer, be there none.
    fn keep_cookies<'a>(&'a self, round: Round, url: &'a Url, lines: Vec<String>) -> BoxFuture<'a, ()>;

    /// How to tell the login page. None if the site at `url` is not one that it signs in to.
    fn detect(&self, _url: &Url) -> Option<Arc<Detect>> {
        None
    }

    /// Whether it has a token, and gives that to whichever origin a step asks for.
    fn has_unconfined_token(&self) -> bool {
        false
    }

    /// Is asked before the token goes to `url`.
    fn permit_token(&self, _url: &Url) -> Result<()> {
        Ok(())
    }

    /// A request has got its answer. `is_again` if it had been turned away before.
    fn accepted(&self, _round: Round, _is_again: bool) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// A request has landed on the login page. This fails if another try would do so too.
    fn turned_away(&self, _landing: Landing) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

/// What a session has for one address.
#[derive(Default)]
pub struct Credentials {
    pub cookies: Option<String>,
    pub token: Option<String>,
    /// Many sites tie their cookies to the browser that got them.
    pub user_agent: Option<String>,
}

pub struct Landing {
    pub round: Round,
    pub asked: Url,
    /// The login page, if it is one that can be opened.
    pub page: Option<Url>,
    /// The request had been turned away before.
    pub is_again: bool,
    /// The server is known not to have acted on it.
    pub is_refusal: bool,
}

/// The session has ended. Alerts know such a failure by its first words and its trouble.
pub fn expired(why: impl fmt::Display) -> Failure {
    Failure::lasting(format!("login expired: {why}")).caused_by(Trouble::SignedOut)
}

/// `cause` has kept a sign-in from working. Alerts know it as they do [`expired`].
pub fn failed(cause: Failure) -> Failure {
    if cause.is_ordinary() { cause.within("login failed").caused_by(Trouble::SignedOut) } else { cause }
}

/// A request's tie to its session. It stays with the request through redirects and links.
#[derive(Clone)]
pub struct Pass {
    session: Arc<dyn Session>,
    /// The address that the step asked for.
    home: Url,
    /// A redirect or a link has led to another origin, so the token stays behind.
    pub(super) has_left: bool,
    round: Round,
    detect: Option<Arc<Detect>>,
}

impl Request {
    /// Has it sent under `session`, if there is one.
    pub fn under(mut self, session: Option<&Arc<dyn Session>>) -> Self {
        let (home, has_left) = (&self.url, false);
        self.session =
            session.map(|it| Pass { session: it.clone(), home: home.clone(), has_left, round: 0, detect: None });
        self
    }
}

impl Pass {
    /// Whether a link leads to signing in or out, and so is not for a crawler.
    pub(super) fn avoids(&self, link: &Url) -> bool {
        detect::signs_out(link) || self.session.detect(link).is_some_and(|detect| detect.knows_address(link))
    }

    /// Whether `url` is the login page, by its address alone. What the step asks for itself never is.
    pub(super) fn is_login_address(&self, url: &Url) -> bool {
        let is_home = url.path().trim_end_matches('/') == self.home.path().trim_end_matches('/');
        self.detect.as_ref().is_some_and(|it| it.knows_address(url) && !(is_home && it.knows_address(&self.home)))
    }

    /// Sends `request`, and once more after a new sign-in if it is turned away.
    pub(super) async fn send(mut self, client: &Client, mut request: Request) -> Result<Response> {
        let (session, is_effect) = (self.session.clone(), request.effect_timeout.is_some());
        self.detect = self.watch_for(&request).await.map_err(Failure::not_done)?;
        for tries in 1..=MOST_TRIES {
            self.round = session.ready(is_effect).await.map_err(Failure::not_done)?;
            request.session = Some(self.clone());
            let mut response = client.follow(request.clone()).await?;
            let page = self.login_page(client, &request, &mut response).await?;
            let (head, is_again) = (&response.head, tries > 1);
            let is_unauthorized = self.detect.is_some()
                && head.status == StatusCode::UNAUTHORIZED
                && !head.accepted
                && redirect::is_same_party(&request.url, &head.url);
            if page.is_none() && !is_unauthorized {
                if self.detect.is_some() && head.status.is_success() {
                    session.accepted(self.round, is_again).await;
                }
                return Ok(response);
            }
            // A server may take a post, and then redirect to its login page or show it.
            let is_refusal = !is_effect || (!head.redirected && head.status.is_client_error());
            let page = page.filter(|page| !is_effect || *page != request.url);
            let landing = Landing { round: self.round, asked: request.url.clone(), page, is_again, is_refusal };
            let verdict = session.turned_away(landing).await;
            if !is_refusal {
                return Err(expired(format_args!("{} {} led to the login page", request.method, request.url)));
            }
            verdict.map_err(Failure::not_done)?;
        }
        Err(expired(format_args!("{} wants a login, however often it gets one", request.url)).not_done())
    }

    /// How to tell that `request` was turned away, if that would say something about the session.
    async fn watch_for(&self, request: &Request) -> Result<Option<Arc<Detect>>> {
        let is_apart = request.headers.contains_key(AUTHORIZATION)
            || detect::signs_out(&request.url)
            || (self.has_left && self.session.credentials(&request.url).await?.cookies.is_none());
        Ok(self.session.detect(&request.url).filter(|_| !is_apart))
    }

    /// The login page, if `response` is that or leads there.
    async fn login_page(&self, client: &Client, request: &Request, response: &mut Response) -> Result<Option<Url>> {
        let (Some(detect), head) = (&self.detect, &response.head) else { return Ok(None) };
        let Ok(Some(target)) = redirect::target(&head.url, head.status, &head.headers) else {
            let holds = self.is_login_address(&head.url) || detect.knows_answer(response).await?;
            return Ok(holds.then(|| response.head.url.clone()));
        };
        if self.is_login_address(&target) {
            return Ok(Some(target));
        }
        // A crawler follows each redirect itself, and would leave out a login page that is beyond its scope.
        if request.expected == redirect::STATUSES
            && detect.needs_answer()
            && let Ok(mut end) = client.follow(Request { expected: Vec::new(), ..request.clone() }).await
            && detect.knows_answer(&mut end).await?
        {
            return Ok(Some(end.head.url));
        }
        Ok(None)
    }

    /// `hop` with what the session has for its address. Headers that the step sets itself come first.
    pub(super) async fn sign(&self, hop: &Request) -> Result<Request> {
        let Credentials { cookies, token, user_agent } = self.session.credentials(&hop.url).await?;
        let own = |name| hop.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        let mut signed = hop.clone();
        if let Some(cookies) = cookies {
            let line = own(COOKIE).into_iter().chain([cookies]).collect::<Vec<_>>().join("; ");
            signed = signed.header("cookie", &line)?;
        }
        if let Some(token) = token.filter(|_| !self.has_left && own(AUTHORIZATION).is_none()) {
            self.session.permit_token(&self.home)?;
            signed = signed.bearer(&token)?;
        }
        match user_agent.filter(|_| own(USER_AGENT).is_none_or(|agent| agent == BROWSER)) {
            Some(agent) => signed.header("user-agent", &agent),
            None => Ok(signed),
        }
    }

    pub(super) async fn keep_cookies(&self, url: &Url, answer: &HeaderMap) {
        let lines = answer.get_all(SET_COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()).into_owned());
        let lines = lines.collect();
        self.session.keep_cookies(self.round, url, lines).await;
    }
}

impl fmt::Debug for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pass")
    }
}
