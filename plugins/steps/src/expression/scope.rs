//! What an expression can read, and its evaluation.

use std::cell::LazyCell;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::extractors::Arguments;
use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions};

use super::{Datum, Tally, arithmetic, duration, library, metric};

pub(super) static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    // These fail only if a name is taken, and an expression that needed it would then be refused on load.
    env.add_extension(extensions::strings).ok();
    env.add_extension(extensions::lists).ok();
    env.add_extension(library::extension).ok();
    env.add_extension(arithmetic::extension).ok();
    Arc::new(env)
});

type Lazy<'a> = LazyCell<Option<Datum>, Box<dyn FnOnce() -> Option<Datum> + 'a>>;

/// A variable is built when it is first read, so a large set or reply costs nothing unless it is used.
#[derive(Clone, Default)]
pub struct Scope<'a> {
    variables: Vec<(&'static str, Rc<Lazy<'a>>)>,
    metrics: Option<Arc<Tally>>,
    /// What the step's call returned, in a few words.
    pub(super) reply: Option<String>,
}

impl<'a> Scope<'a> {
    pub fn with<D: Into<Datum>>(self, name: &'static str, build: impl FnOnce() -> D + 'a) -> Self {
        self.with_known(name, || Some(build().into()))
    }

    pub fn with_known(mut self, name: &'static str, build: impl FnOnce() -> Option<Datum> + 'a) -> Self {
        self.variables.retain(|(known, _)| *known != name);
        self.variables.push((name, Rc::new(LazyCell::new(Box::new(build)))));
        self
    }

    pub fn with_metrics(self, tally: Tally) -> Self {
        Self { metrics: Some(tally.into()), ..self }
    }

    pub fn with_reply(self, summary: String) -> Self {
        Self { reply: Some(summary), ..self }
    }

    /// Its errors then quote no reply.
    pub fn without_reply(self) -> Self {
        Self { reply: None, ..self }
    }

    pub(super) fn evaluate(&self, tree: &IdedExpr) -> Result<Value, ExecutionError> {
        let references = tree.references();
        let read = self.variables.iter().filter(|(name, _)| references.has_variable(name));
        let bound =
            Bound(read.filter_map(|(name, value)| Some((*name, &*LazyCell::force(value).as_ref()?.0))).collect());
        let mut context = Context::with_env(ENV.clone());
        context.set_variable_resolver(&bound);
        if let Some(tally) = self.metrics.clone() {
            let sum = move |Arguments(arguments): Arguments| {
                tally.call(&arguments).map_err(|why| ExecutionError::function_error(metric::NAME, why))
            };
            context.add_function(metric::NAME, sum).ok();
        }
        let guarded = references.has_function(duration::NAME).then(|| duration::guard(tree, &mut context));
        context.resolve(guarded.as_ref().unwrap_or(tree))
    }
}

struct Bound<'a>(Vec<(&'static str, &'a (dyn Val + 'static))>);

impl VariableResolver for Bound<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        self.0.iter().find(|(name, _)| *name == variable).map(|(_, value)| CowVal::Borrowed(*value))
    }
}
