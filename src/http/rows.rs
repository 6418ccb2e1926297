//! Rows by key and listings, gathered from the instances that hold them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::try_join_all;
use percent_encoding::percent_decode_str;
use tokio::time::Instant;

use super::parameters::{MAX_LIMIT, Parameters, RETRY_PAUSE, timed_out};
use super::{Problem, Server, blocking};
use crate::query::{Page, Read, Selection};
use crate::runtime::{Instance, Seat};

const PEER_TIMEOUT: Duration = Duration::from_secs(10);

/// The view's name and the key's parts. The path is split before it is decoded, so a part can hold a slash.
fn path_parts(uri: &Uri) -> Result<(String, Vec<String>), Problem> {
    let decoded = uri.path().split('/').skip(3).map(|part| percent_decode_str(part).decode_utf8().map(String::from));
    let mut parts: Vec<String> =
        decoded.collect::<Result<_, _>>().map_err(|_| Problem::invalid("the path is not UTF-8"))?;
    let key = parts.split_off(2);
    Ok((parts.swap_remove(0), key))
}

fn respond(page: &Page, body: String) -> Response {
    let mut response = ([(header::CONTENT_TYPE, "application/json")], body).into_response();
    page.behind_ms.inspect(|&behind| _ = response.headers_mut().insert("viewstream-behind-ms", behind.into()));
    response
}

pub async fn one(State(server): State<Arc<Server>>, uri: Uri, parameters: Parameters) -> Result<Response, Problem> {
    let (view, key) = path_parts(&uri)?;
    let page = read(&server, Read { view, key: Some(key), limit: 1, ..Read::default() }, &parameters).await?;
    let (_, row) =
        page.rows.first().ok_or_else(|| Problem(StatusCode::NOT_FOUND, "there is no row with this key".to_owned()))?;
    Ok(respond(&page, row.clone()))
}

pub async fn list(State(server): State<Arc<Server>>, uri: Uri, parameters: Parameters) -> Result<Response, Problem> {
    let Parameters { filter, cursor, limit, .. } = &parameters;
    let listing = Read {
        view: path_parts(&uri)?.0,
        filter: filter.clone(),
        cursor: cursor.clone(),
        limit: *limit,
        ..Read::default()
    };
    let page = read(&server, listing, &parameters).await?;
    let rows: Vec<&str> = page.rows.iter().map(|(_, row)| row.as_str()).collect();
    let next = serde_json::json!(page.rows.last().filter(|_| page.has_more).map(|(cursor, _)| cursor));
    Ok(respond(&page, format!("{{\"rows\":[{}],\"next\":{next}}}", rows.join(","))))
}

/// Another instance's share of a read. It is never passed on again.
pub async fn for_peer(State(server): State<Arc<Server>>, Json(mut read): Json<Read>) -> Result<Json<Page>, Problem> {
    read.limit = read.limit.clamp(1, MAX_LIMIT);
    read.tasks.truncate(server.instance()?.tasks() as usize);
    read_here(server.instance()?.clone(), read).await.map(Json)
}

async fn read_here(instance: Arc<Instance>, read: Read) -> Result<Page, Problem> {
    Ok(blocking(move || Selection::new(&instance.plan, &read)?.read_here(&instance, &read)).await??)
}

async fn read(server: &Server, mut read: Read, parameters: &Parameters) -> Result<Page, Problem> {
    let instance = server.instance()?;
    let (relation, tasks) =
        Selection::new(&instance.plan, &read).map(|selection| (selection.index, selection.tasks(instance.tasks())))?;
    let sequences = parameters.wait(instance, Some(relation)).await?;
    read.tasks = tasks.map(|task| (task, sequences[task as usize])).collect();
    read.allow_stale = parameters.stale && !parameters.waits();
    loop {
        match gather(server, instance, &read).await {
            // A caller that waits for input is willing to wait for a restore too.
            Err(Problem(StatusCode::SERVICE_UNAVAILABLE, _)) if parameters.waits() => {
                if Instant::now() > parameters.deadline {
                    return Err(timed_out());
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

async fn gather(server: &Server, instance: &Arc<Instance>, read: &Read) -> Result<Page, Problem> {
    let assignment = instance
        .assignment
        .lock()
        .clone()
        .ok_or_else(|| Problem::unavailable("the instance is still joining its group"))?;
    let mut shares: BTreeMap<&str, (&Seat, Read)> = BTreeMap::new();
    for &(task, sequence) in &read.tasks {
        let owner = assignment.owner(task).ok_or_else(|| Problem::unavailable(format!("task {task} has no owner")))?;
        shares
            .entry(&owner.instance)
            .or_insert_with(|| (owner, Read { tasks: Vec::new(), ..read.clone() }))
            .1
            .tasks
            .push((task, sequence));
    }
    let from_standbys = async |task: u32, mut problem: Problem| {
        for standby in assignment.standbys(task) {
            match read_at(server, instance, standby, Read { tasks: vec![(task, 0)], ..read.clone() }).await {
                Ok(page) => return Ok(page),
                Err(other) => problem = other,
            }
        }
        Err(problem)
    };
    let mut reads = Vec::new();
    for (owner, share) in shares.into_values() {
        reads.push(async move {
            let tasks = share.tasks.clone();
            match read_at(server, instance, owner, share).await {
                Err(Problem(status @ StatusCode::SERVICE_UNAVAILABLE, detail)) if read.allow_stale => {
                    let mut pages = Vec::new();
                    for (task, _) in tasks {
                        pages.push(from_standbys(task, Problem(status, detail.clone())).await?);
                    }
                    Ok(Page::merge(pages, read.limit))
                }
                outcome => outcome,
            }
        });
    }
    Ok(Page::merge(try_join_all(reads).await?, read.limit))
}

async fn read_at(server: &Server, instance: &Arc<Instance>, seat: &Seat, read: Read) -> Result<Page, Problem> {
    if seat.instance == instance.id() {
        return read_here(instance.clone(), read).await;
    }
    let request = server
        .call_peer(server.peers.post(format!("{}/v1/internal/read", seat.address)))
        .timeout(PEER_TIMEOUT)
        .json(&read);
    let answer = async { request.send().await?.error_for_status()?.json().await };
    answer.await.map_err(|error: reqwest::Error| {
        Problem::unavailable(format!("the instance at {} cannot answer: {}", seat.address, error.without_url()))
    })
}
