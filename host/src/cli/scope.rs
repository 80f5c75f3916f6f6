//! The flags with which a command reads one namespace or all.

use kube::Client;

#[derive(clap::Args)]
pub struct Scope {
    /// [default: the context's]
    #[arg(short, long, value_parser = crate::config::names::namespace)]
    pub namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
}

impl Scope {
    /// None stands for all.
    pub fn resolve<'a>(&'a self, client: &'a Client) -> Option<&'a str> {
        (!self.all_namespaces).then(|| self.namespace.as_deref().unwrap_or(client.default_namespace()))
    }
}
