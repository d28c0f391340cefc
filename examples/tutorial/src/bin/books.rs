use lastevent::host::{Admin, Host};
use lastevent::http::{Access, Api, Queries};
use lastevent::{Command, Config, Store};
use library::Book;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::load("lastevent.toml".as_ref(), std::env::vars_os())?;
    let database = config.mongodb.connect().await?;
    let store = Store::open(&database).await?;
    let api = Api::new("library")
        .command(&store, Command::create("add", library::add))
        .command(&store, Command::update("lend", library::lend))
        .queries(Queries::<Book, Book>::new(&database));

    let access = Access::new(&config.auth)?;
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8090".into());
    let listener = access.bind(address.parse()?).await?;
    let host = Host::start(&Admin::default()).await?;
    Ok(host.serve(listener, access.protect(api.into_router())).await?)
}
