//! `offramp report` sums up the departures that are on record.

mod page;
mod sums;
mod words;

use std::time::Duration;

use anyhow::Result;

use self::sums::Report;
use super::output::{json, print};
use super::scope::Scope;
use crate::domain::model::{Time, millis};
use crate::k8s::{Connection, History};
use crate::support::sync::now;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// How far to look back
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = humantime::parse_duration)]
    since: Duration,
    #[arg(short, long, value_enum, default_value_t = Output::Table)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Table,
    Json,
    /// One page that needs no other file
    Html,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client().await?;
    let namespace = args.scope.resolve(&client);
    let (histories, until) = (History::list(&client, namespace, None).await?, now());
    let report = Report::of(histories, namespace, Time(until.0.saturating_sub(millis(args.since))), until);
    print(match args.output {
        Output::Table => words::text(&report),
        Output::Json => json(&report)?,
        Output::Html => page::html(&report),
    })
}
