//! `viewstream query`.

use clap::Args;
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::{Client, ClientFlags};
use super::exit::Exit;
use super::follower::Follower;
use super::output::{Output, Printer};

/// The most that the server gives at once.
const PAGE_ROWS: usize = 10_000;

#[derive(Args)]
pub struct Query {
    view: String,
    /// One row's key, a part for each key column. Without it, all rows are listed
    #[arg(allow_negative_numbers = true)]
    key: Vec<String>,
    /// A condition that compares columns with literals, in SQL
    #[arg(long = "where", value_name = "CONDITION")]
    filter: Option<String>,
    /// List at most this many rows
    #[arg(long, conflicts_with = "key")]
    limit: Option<usize>,
    /// First wait until the view reflects all that its sources hold
    #[arg(long)]
    fresh: bool,
    /// Print the rows and then every change, a line each, until stopped. It resumes by itself after a break
    #[arg(long, short, conflicts_with_all = ["key", "limit"])]
    follow: bool,
    #[arg(long, value_enum, default_value = "table")]
    output: Output,
    #[command(flatten)]
    server: ClientFlags,
}

#[derive(Deserialize)]
struct Listing {
    rows: Vec<Box<RawValue>>,
    next: Option<String>,
}

impl Query {
    pub fn execute(self) -> Result<(), Exit> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.print())
    }

    async fn print(&self) -> Result<(), Exit> {
        let client = self.server.client()?;
        let mut printer = Printer::new(self.output, None);
        if self.follow {
            let Self { view, filter, fresh, output, .. } = self;
            return Follower::new(&client, view, filter.as_deref(), *output).print_changes(*fresh).await;
        }
        if !self.key.is_empty() {
            let condition = [("where", self.filter.clone().unwrap_or_default())];
            let row = self.get(&client, "rows", &condition).await?.text().await?;
            printer.row(&row)?;
            return printer.finish();
        }
        let mut cursor = Some(String::new());
        let mut wanted = self.limit.unwrap_or(usize::MAX);
        while wanted > 0
            && let Some(after) = cursor
        {
            let parameters = [
                ("where", self.filter.clone().unwrap_or_default()),
                ("limit", wanted.min(PAGE_ROWS).to_string()),
                ("cursor", after),
            ];
            let listing: Listing = self.get(&client, "rows", &parameters).await?.json().await?;
            for row in &listing.rows {
                printer.row(row.get())?;
            }
            cursor = listing.next;
            wanted = wanted.saturating_sub(listing.rows.len());
        }
        printer.finish()
    }

    async fn get(&self, client: &Client, route: &str, parameters: &[(&str, String)]) -> Result<Response, Exit> {
        if self.key.iter().any(|part| part == "." || part == "..") {
            return Err(Exit::Usage("a URL cannot hold the key `.` or `..`; find the row with --where".to_owned()));
        }
        let mut path = vec!["views", self.view.as_str(), route];
        path.extend(self.key.iter().map(String::as_str));
        client.send(Method::GET, &path, |request| request.query(parameters).query(&[("fresh", self.fresh)])).await
    }
}
