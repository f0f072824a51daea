use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::{directory_with, manifest};
use crate::model::json::Json;
use crate::source::manifest::{Accept, Source, load};

async fn names(flag: &str, recursive: bool) -> Result<Vec<String>, String> {
    let loaded = load(&[Source::from_flag(flag, recursive)], Accept::Manifests, &|_| {}).await;
    Ok(loaded.map_err(|error| error.message)?.documents.iter().map(|it| it.body.name().to_owned()).collect())
}

/// A web server on loopback. `answer` gets the request's head, and returns the response from its status on.
fn serve(mut answer: impl FnMut(&str) -> String + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            stream.write_all(format!("HTTP/1.1 {}", answer(&head)).as_bytes()).unwrap();
        }
    });
    address
}

#[tokio::test]
async fn a_directory_gives_its_manifests_in_name_order() {
    let directory = directory_with(&["z.json", "b.yaml", "b/c.yml", "Y.yaml", ".hidden.yaml", "x.txt", "x.YAML"]);
    let path = directory.path().to_str().unwrap();
    assert_eq!(names(path, false).await.unwrap(), [".hidden.yaml", "Y.yaml", "b.yaml", "z.json"]);
    assert_eq!(names(path, true).await.unwrap(), [".hidden.yaml", "Y.yaml", "b/c.yml", "b.yaml", "z.json"]);
}

#[tokio::test]
async fn patterns_and_comma_lists_are_expanded() {
    let directory = directory_with(&["a1.txt", "a2.txt", "b.yaml", "c,d.yaml", "sub/e.yaml"]);
    for (flag, expected) in [
        ("@/*.txt", &["a1.txt", "a2.txt"][..]),
        ("@/a[^1].t?t", &["a2.txt"]),
        ("@/[r-t]*", &["sub/e.yaml"]),
        ("@/**/*.yaml", &["sub/e.yaml"]),
        ("@/b.yaml,@/a1.txt", &["b.yaml", "a1.txt"]),
        ("@/c,d.yaml", &["c,d.yaml"]),
        ("\"@/c,d.yaml\",@/b.yaml", &["c,d.yaml", "b.yaml"]),
    ] {
        let flag = flag.replace('@', directory.path().to_str().unwrap());
        assert_eq!(names(&flag, false).await.unwrap(), expected, "{flag}");
    }
}

#[tokio::test]
async fn a_source_that_cannot_be_read_is_named() {
    assert_eq!(names("absent/*.yaml", false).await.unwrap_err(), "absent/*.yaml: no such file or directory");
    assert!(names("", false).await.unwrap_err().contains("empty file name"));
    assert!(names("-,-", false).await.unwrap_err().contains("stdin can be read only once"));
}

#[tokio::test]
async fn a_url_is_followed_through_redirects_with_its_credentials() {
    let address = serve(|head| match head.split(' ').nth(1).unwrap() {
        "/a/b/latest" => "302 Found\r\nLocation: ../v1/app.yaml?x=1\r\n\r\n".into(),
        "/a/v1/app.yaml?x=1" if head.contains("Basic bWU6cEBzcw==") => format!("200 OK\r\n\r\n{}", manifest("app")),
        _ => "404 Not Found\r\n\r\n".into(),
    });
    assert_eq!(names(&format!("http://me:p%40ss@{address}/a/b/latest"), false).await.unwrap(), ["app"]);
}

#[tokio::test]
async fn a_redirect_to_another_server_carries_no_credentials() {
    let other = serve(|head| format!("200 OK\r\n\r\n{}", manifest(&head.contains("Basic").to_string())));
    let address = serve(move |_| format!("301 Moved\r\nLocation: http://{other}/\r\n\r\n"));
    assert_eq!(names(&format!("http://me:pass@{address}"), false).await.unwrap(), ["false"]);
}

#[tokio::test]
async fn a_server_error_is_retried() {
    let mut answers = vec![format!("200 OK\r\n\r\n{}", manifest("app")), "503 Busy\r\n\r\n".into()];
    let address = serve(move |_| answers.pop().unwrap());
    assert_eq!(names(&format!("http://{address}/"), false).await.unwrap(), ["app"]);
}

#[tokio::test]
async fn a_failed_download_is_reported_without_the_secrets_of_its_url() {
    for (answer, cause) in [
        ("404 Not Found\r\n\r\n", "cannot be fetched: the server answered 404 Not Found"),
        ("200 OK\r\nContent-Length: 999999999999\r\n\r\n", "the input is larger than the limit of 128 MiB"),
        ("200 OK\r\nContent-Length: 99\r\n\r\nkind: cut short", "cannot be fetched"),
        ("200 OK\r\nContent-Encoding: gzip\r\n\r\nkind: not packed", "cannot be fetched: the compressed answer"),
        ("302 Found\r\nLocation: /again\r\n\r\n", "cannot be fetched: more than 10 redirects"),
    ] {
        let address = serve(move |_| answer.into());
        let error = names(&format!("http://me:hunter2@{address}/a.yaml?token=hunter2"), false).await.unwrap_err();
        assert!(error.starts_with(&format!("http://{address}/a.yaml: {cause}")), "{error}");
    }
}
