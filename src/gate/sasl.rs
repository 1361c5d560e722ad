//! Thrift's SASL transport with the PLAIN mechanism, spoken on behalf of a client that knows nothing of it.
//!
//! Thrift's doc/specs/thrift-sasl-spec.txt has the format.

use anyhow::{Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_buf, sink, split};

use super::upstream::{BUFFER_SIZE, Stream};

const START: u8 = 1;
const COMPLETE: u8 = 5;

fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes(), payload].concat()
}

pub async fn log_in(server: &mut impl Stream, user: &str, password: &str) -> Result<()> {
    let credentials = format!("\0{user}\0{password}");
    server.write_all(&[vec![START], frame(b"PLAIN"), vec![COMPLETE], frame(credentials.as_bytes())].concat()).await?;
    let status = server.read_u8().await?;
    let length = server.read_u32().await?;
    tokio::io::copy(&mut server.take(length.into()), &mut sink()).await?;
    ensure!(status == COMPLETE, "it does not take the gate's key");
    Ok(())
}

/// A frame need not hold a whole message, so each has whatever has arrived.
pub async fn relay(client: impl Stream, server: impl Stream) -> Result<()> {
    let (from_client, mut to_client) = split(client);
    let (from_server, mut to_server) = split(server);
    let requests = async {
        let mut from_client = BufReader::with_capacity(BUFFER_SIZE, from_client);
        while let bytes @ [_, ..] = from_client.fill_buf().await? {
            let length = bytes.len();
            to_server.write_all(&frame(bytes)).await?;
            from_client.consume(length);
        }
        to_server.shutdown().await
    };
    let answers = async {
        let mut from_server = BufReader::with_capacity(BUFFER_SIZE, from_server);
        while let Ok(length) = from_server.read_u32().await {
            copy_buf(&mut (&mut from_server).take(length.into()), &mut to_client).await?;
        }
        to_client.shutdown().await
    };
    tokio::try_join!(requests, answers)?;
    Ok(())
}
