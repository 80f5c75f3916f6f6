//! `offramp scan` finds the workloads that may need a policy. It only lists, and needs no install.

mod inventory;
mod policies;
mod signs;

use anyhow::Result;
use serde::Serialize;

use self::inventory::{Inventory, Protection, Workload};
use self::signs::Sign;
use super::local::BundledArgs;
use super::output::{json, print, table};
use super::scope::Scope;
use crate::k8s::Connection;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    bundled: BundledArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Table,
    Json,
    /// A ConfigMap in observe mode for each workload that has a sign and no policy
    Policies,
}

#[derive(Serialize)]
struct Row<'a> {
    namespace: &'a str,
    kind: &'a str,
    name: &'a str,
    replicas: u32,
    protection: Protection,
    policies: Vec<String>,
    signs: Vec<Sign>,
    #[serde(skip)]
    workload: &'a Workload,
}

pub async fn run(args: Args) -> Result<()> {
    let (client, recipes) = (args.connection.client().await?, args.bundled.open()?.recipes()?);
    let namespace = args.scope.resolve(&client);
    let inventory = Inventory::read(&client, namespace).await?;
    let row = |workload| {
        let (Workload { namespace, kind, name, replicas, .. }, (protection, policies)) =
            (workload, inventory.protection(workload));
        let signs = signs::of(workload, &inventory, &recipes);
        Row { namespace, kind, name, replicas: *replicas, protection, policies, signs, workload }
    };
    let mut rows = Vec::from_iter(inventory.workloads.iter().map(row));
    rows.sort_by_key(|row| {
        let weight: u32 = row.signs.iter().map(Sign::weight).sum();
        (row.protection == Protection::Enforced, std::cmp::Reverse(weight), row.namespace, row.name)
    });
    match args.output {
        Output::Json => print(json(&rows)?),
        Output::Table => print(render(&rows, namespace)),
        Output::Policies => {
            let wanting = rows.iter().filter(|row| row.protection == Protection::None && !row.signs.is_empty());
            let maps = Vec::from_iter(wanting.map(|row| policies::of(row.workload, &row.signs, &recipes)));
            if maps.is_empty() {
                eprintln!("note: no workload has a sign and no policy");
            }
            print(maps.join("---\n"))
        }
    }
}

fn render(rows: &[Row], namespace: Option<&str>) -> String {
    let cells = |row: &Row| {
        let name = format!("{}/{}", row.kind.to_lowercase(), row.name);
        let protected = match row.protection {
            Protection::None => "no".into(),
            Protection::Observed => format!("observed by {}", row.policies.join(", ")),
            Protection::Enforced => format!("by {}", row.policies.join(", ")),
        };
        let signs = Vec::from_iter(row.signs.iter().map(Sign::to_string)).join("; ");
        [row.namespace.into(), name, row.replicas.to_string(), protected, signs]
    };
    let Some(table) = table(["NAMESPACE", "WORKLOAD", "PODS", "PROTECTED", "SIGNS"], rows.iter().map(cells)) else {
        return format!("No StatefulSet, Deployment or DaemonSet is in {}.\n", namespace.unwrap_or("any namespace"));
    };
    match rows.iter().filter(|row| row.protection == Protection::None && !row.signs.is_empty()).count() {
        0 => table,
        count => format!(
            "{table}\nWith a sign and no policy: {count}. `-o policies` prints one for each, in observe mode.\n"
        ),
    }
}
