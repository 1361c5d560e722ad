//! `seed` against a server that misbehaves: it ends with the right bytes, or with a clear error and no object.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc;

use crate::harness::bucket::Bucket;
use crate::harness::server::Server;
use crate::harness::shared_stack;
use crate::seeds::seed;

crate::trials![
    a_download_outlasts_passing_faults,
    a_lasting_fault_leaves_no_object,
    a_cached_copy_stands_in_for_a_busy_server_but_not_for_a_missing_file,
    a_range_of_urls_fills_a_prefix_each
];

#[derive(Clone, Copy)]
enum Reply {
    Whole,
    /// Honours a range, and closes the connection after this many bytes.
    Dropping(usize),
    Stalling,
    /// Sends all of it whatever was asked, and closes after this many bytes.
    IgnoringRanges(usize),
    /// Claims to honour a range, and starts elsewhere.
    WrongRange,
    Redirect,
    Status(u16),
}

fn body() -> Vec<u8> {
    (0..25_000_u32).flat_map(u32::to_le_bytes).collect()
}

fn answer(client: &mut TcpStream, reply: Reply, asked: usize) -> std::io::Result<()> {
    let (body, all) = (body(), usize::MAX);
    let (start, sent) = match reply {
        Reply::Status(code) => {
            return write!(client, "HTTP/1.1 {code} No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
        Reply::Redirect => {
            return write!(
                client,
                "HTTP/1.1 302 Found\r\nLocation: /moved\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            );
        }
        Reply::Whole => (asked, all),
        Reply::Dropping(count) => (asked, count),
        Reply::Stalling => (asked, 1000),
        Reply::IgnoringRanges(count) => (0, count),
        Reply::WrongRange => (asked + 4, all),
    };
    let status = if start > 0 {
        format!("206 Partial\r\nContent-Range: bytes {start}-{}/{}", body.len() - 1, body.len())
    } else {
        "200 OK".to_owned()
    };
    write!(
        client,
        "HTTP/1.1 {status}\r\nETag: \"1\"\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len() - start
    )?;
    client.write_all(&body[start..][..sent.min(body.len() - start)])
}

/// The last reply is repeated. Returns the URL, and the offset that each request asked for.
fn serve(replies: Vec<Reply>) -> (String, mpsc::Receiver<usize>) {
    let (listener, (offsets, seen)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}/file.bin", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stalled = Vec::new();
        for (number, client) in listener.incoming().enumerate() {
            let (mut client, reply) = (client.unwrap(), replies[number.min(replies.len() - 1)]);
            let headers: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let asked = headers
                .iter()
                .find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok())
                .unwrap_or(0);
            if offsets.send(asked).is_err() {
                return;
            }
            let _ = answer(&mut client, reply, asked);
            stalled.extend(matches!(reply, Reply::Stalling).then_some(client));
        }
    });
    (url, seen)
}

fn close(url: &str, seen: mpsc::Receiver<usize>) -> Vec<usize> {
    let offsets = seen.try_iter().collect();
    drop(seen);
    let mut last = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
    last.write_all(b"\r\n").and_then(|()| std::io::copy(&mut last, &mut std::io::sink())).unwrap();
    offsets
}

fn a_download_outlasts_passing_faults() {
    use Reply::*;
    let project = shared_stack();
    let cases = [
        (vec![Dropping(15_000)], vec![0, 15_000, 30_000, 45_000, 60_000, 75_000, 90_000]),
        (vec![Status(503), Status(403), Redirect, Stalling, Whole], vec![0, 0, 0, 0, 1000]),
        (vec![Dropping(500), IgnoringRanges(usize::MAX)], vec![0, 500]),
        (vec![Dropping(500), WrongRange, Whole], vec![0, 500, 0]),
    ];
    for (number, (replies, offsets)) in cases.into_iter().enumerate() {
        let ((url, seen), name) = (serve(replies), format!("passing{number}"));
        seed(&project, &name, &format!("from: '{url}'"), &[]).succeeds();
        assert!(Bucket::of(&project).contents(&format!("{name}/"))["file.bin"] == body());
        assert_eq!(close(&url, seen), offsets);
    }
}

fn a_lasting_fault_leaves_no_object() {
    let project = shared_stack();
    let cases = [
        (Reply::Status(403), "403"),
        (Reply::Status(503), "503"),
        (Reply::Redirect, "redirect"),
        (Reply::IgnoringRanges(500), "body"),
    ];
    for (reply, cause) in cases {
        let (url, seen) = serve(vec![reply]);
        seed(&project, "lasting", &format!("from: '{url}'"), &[]).exits(1).says("cannot download").says(cause);
        assert!(Bucket::of(&project).names("lasting/").is_empty());
        close(&url, seen);
    }
    let page = Server::serving(b"<html>Please log in</html>");
    seed(&project, "lasting", &format!("from: '{}/trips.parquet'", page.url), &[])
        .exits(2)
        .says("trips.parquet is not a whole Parquet file");
}

fn a_cached_copy_stands_in_for_a_busy_server_but_not_for_a_missing_file() {
    let project = shared_stack();
    let (url, seen) = serve([&[Reply::Whole][..], &[Reply::Status(503); 4], &[Reply::Status(404)]].concat());
    // The cache is the user's, and an earlier run may have had this port.
    let run = || {
        let file = project.variant(&format!(
            "components: {{ minio: {{}} }}\nseeds: {{ cached: {{ from: '{url}', to: 's3://lakehouse/cached' }} }}"
        ));
        project.finish(project.command(&["seed", "-f", file]).env("LAKEHOUSE_CACHE", project.folder.join("cache")))
    };
    run().succeeds();
    run().succeeds().says("downloaded earlier");
    run().exits(1).says("404");
    close(&url, seen);
}

fn a_range_of_urls_fills_a_prefix_each() {
    let (project, server) = (shared_stack(), Server::serving(b"trips"));
    let run = |months: &str| {
        let seed = format!(
            "from: '{}/t_{{y}}-{{m}}.txt'\n    each: {{ y: 2023, m: {months} }}\n    to: s3://lakehouse/year/y={{y}}/m={{m}}/",
            server.url
        );
        let mut command = project.command(&[
            "seed",
            "-f",
            project.variant(&format!("components: {{ minio: {{}} }}\nseeds:\n  year:\n    {seed}")),
        ]);
        project.finish(command.env("LAKEHOUSE_CACHE", project.folder.join("cache"))).succeeds();
        Bucket::of(&project).names("year/")
    };
    assert_eq!(run("01..12").len(), 12);
    assert_eq!(run("[02, 11]"), ["y=2023/m=02/t_2023-02.txt", "y=2023/m=11/t_2023-11.txt"]);
    assert_eq!(server.downloads(), 12);
}
