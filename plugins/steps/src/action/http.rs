//! The `http` and `metrics` of a step.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use offramp_sdk::download::{self, Remainder};
use offramp_sdk::holding::Step;
use offramp_sdk::http::{self, Request, Response};
use offramp_sdk::net::{Port, Tls};
use offramp_sdk::secrets::Credentials;
use offramp_sdk::{Context, IoError, Result, Wait, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::piece::{Piece, has_controls};
use super::{Call, body, unanswered};
use crate::expression::{Fields, Names, Scope, TEXT, Template, Type, from_json};
use crate::given::{Given, Override};

pub const RESPONSE: Type =
    Type::Record(&[&[("status", Type::Number), ("headers", Type::Map(&TEXT)), ("body", TEXT), ("json", Type::Any)]]);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with `port` and `path`")]
pub struct Http {
    port: Port,
    path: Template,
    #[serde(default)]
    method: Given<String>,
    #[serde(default)]
    headers: Given<BTreeMap<String, Piece>>,
    #[serde(default)]
    json: Given<Json>,
    #[serde(default)]
    body: Given<Template>,
    #[serde(default)]
    statuses: Given<Vec<i64>>,
    #[serde(default = "Override::default")]
    tls: Override<Tls>,
    #[serde(default = "Override::default")]
    credentials: Override<Credentials>,
}

impl Http {
    fn method(&self) -> &str {
        self.method.as_deref().unwrap_or("GET")
    }

    pub fn only_looks(&self) -> bool {
        matches!(self.method(), "GET" | "HEAD")
    }

    pub fn port(&self) -> &Port {
        &self.port
    }

    pub fn identity(&self) -> Json {
        json!([
            self.port.to_string(),
            self.method(),
            self.path.source(),
            *self.json,
            self.body.as_ref().map(Template::source)
        ])
    }

    pub fn check(&self, key: &str, names: &Names) -> Result<()> {
        if self.method().is_empty() || !self.method().bytes().all(|byte| byte.is_ascii_uppercase()) {
            bail!("{key}.method: give an HTTP method in capitals, such as POST");
        }
        self.path.check(&format!("{key}.path"), names)?;
        let is_sendable = |text: &str| text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#');
        if !self.path.source().starts_with('/') || !self.path.literals().all(is_sendable) {
            bail!(
                "{key}.path: give a path that starts with /, with spaces, # and non-ASCII characters percent-encoded"
            );
        }
        if self.statuses.as_ref().is_some_and(|all| all.is_empty() || all.iter().any(|it| !(100..600).contains(it))) {
            bail!("{key}.statuses: list the HTTP statuses that count as an answer, such as [200, 404]");
        }
        for (name, header) in self.headers.iter().flatten() {
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
                bail!("{key}.headers: {name:?} is not a header's name; use letters, digits and hyphens");
            }
            header.check(&format!("{key}.headers.{name}"), names)?;
            if header.has_controls() {
                bail!("{key}.headers.{name}: write the value on one line");
            }
        }
        match (&*self.json, &*self.body) {
            (Some(_), Some(_)) => bail!("{key}: give `json` or `body`, not both"),
            (None, None) => {}
            _ if self.method.is_none() => bail!("{key}: a request with a body needs a `method`, such as POST"),
            (Some(json), None) => body::check_json(json, &format!("{key}.json"), names)?,
            (None, Some(text)) => body::check_text(text, &format!("{key}.body"), names)?,
        }
        self.tls.or(None).map_or(Ok(()), Tls::validate).context(key)
    }

    pub fn check_metrics(&self, key: &str, names: &Names) -> Result<()> {
        if self.method.is_some() || self.json.is_some() || self.body.is_some() || self.statuses.is_some() {
            bail!("{key}: metrics are read with a plain GET; remove `method`, `json`, `body` and `statuses`");
        }
        self.check(key, names)
    }

    pub fn send(&self, call: &Call, scope: &Scope) -> Step<Response> {
        self.exchange(call, scope, |request| Ok((request.send()?, ()))).map(|(response, ())| response)
    }

    pub fn download(&self, call: &Call, scope: &Scope) -> Step<(Response, Remainder)> {
        self.exchange(call, scope, download::start)
    }

    fn exchange<T>(
        &self,
        call: &Call,
        scope: &Scope,
        send: fn(&Request) -> Result<(Response, T), IoError>,
    ) -> Step<(Response, T)> {
        let request = self.request(call, scope)?.timeout(call.time_allowed()?);
        let what = format!("{} {} on {}", request.method, request.path, call.pod.name);
        let (response, rest) = send(&request).map_err(|error| unanswered(&what, &error))?;
        if self.statuses.as_ref().map_or(response.is_success(), |all| all.contains(&response.status.into())) {
            return Ok((response, rest));
        }
        Err(Wait::new(format!("{what} answered {}", response.summary())).into())
    }

    fn request(&self, call: &Call, scope: &Scope) -> Result<Request> {
        let path = self.path.render_with(scope, |_, value| match value {
            // No encoding keeps these from naming the parent, as in `DELETE /members/`.
            "" | "." | ".." => Err("is empty or only dots, which would change the path's meaning"),
            value => Ok(utf8_percent_encode(value, RESERVED).to_string()),
        })?;
        let endpoint = self.port.on(call.pod)?.tls(self.tls.or(call.policy.tls.as_ref()));
        let mut request = http::request(self.method(), endpoint, &path);
        let fit = |value: &str| match has_controls(value) {
            true => Err("has a line break or another control character, which a header cannot carry"),
            false => Ok(()),
        };
        for (name, header) in self.headers.iter().flatten() {
            request = request.header(name, header.render(scope, fit)?);
        }
        let lacks = |name: &str| !self.headers.iter().flatten().any(|(given, _)| given.eq_ignore_ascii_case(name));
        if let Some(login) = self.credentials.or(call.policy.credentials.as_ref()).filter(|_| lacks("Authorization")) {
            let pair = format!("{}:{}", login.username()?, login.password()?);
            request = request.header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(pair)));
        }
        if let Some(json) = &*self.json {
            request.body = body::render_json(json, scope)?.to_string().into();
            if lacks("Content-Type") {
                request = request.header("Content-Type", "application/json");
            }
        }
        if let Some(text) = &*self.body {
            request.body = text.render(scope)?.into();
        }
        Ok(request.header("Offramp-Cause", call.cause))
    }
}

pub fn bind(scope: Scope, response: Response) -> Scope {
    scope.with_reply(response.summary()).with("response", move || {
        let mut headers = BTreeMap::<String, String>::new();
        for (name, value) in &response.headers {
            let join = |all: &mut String| all.extend([", ", value]);
            headers.entry(name.to_ascii_lowercase()).and_modify(join).or_insert_with(|| value.clone());
        }
        (Fields::default().with("status", i64::from(response.status)))
            .with("headers", Fields::of_pairs(&Vec::from_iter(headers)))
            .with("body", &*String::from_utf8_lossy(&response.body))
            .with_known("json", from_json(&response.body))
    })
}
