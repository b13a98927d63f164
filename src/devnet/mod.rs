//! `neurochain devnet`.

mod faucet;
mod steps;

use std::path::{Path, PathBuf};

use neurochain_devnet::control::{self, Order};
use neurochain_devnet::faucet::Faucet;
use neurochain_devnet::stepped::{self, Control, Stepped};
use neurochain_devnet::{ALL, Devnet, Layout, Plan, Program, Role, STARTING_BALANCE};
use neurochain_node::config::{ChainRules, Environment, Settings};
use neurochain_shared::Parameters;
use serde_json::json;

use crate::outcome::Usage;
use crate::{Context, Outcome, output, shutdown};

const SHARDS: u32 = 2;
const VALIDATORS: usize = 4;

/// Short enough for someone who tries the commands to see their stake return.
const UNBONDING_BLOCKS: u64 = 200;

const EXAMPLES: &str = "\
Examples:
  neurochain devnet up --dir devnet
  neurochain devnet faucet --dir devnet nro1...   Pays 100 NRO
  neurochain devnet stop --dir devnet relayer     Transfers between shards are now refunded
  neurochain devnet start --dir devnet relayer
  NEUROCHAIN_EMPTY_BLOCK_MS=300 neurochain devnet up --dir quick --validators 1
  neurochain devnet up --dir tests --stepped      Makes blocks only when told
  neurochain devnet hold --dir tests shard-1 shard-0
  neurochain devnet advance --dir tests shard-0 11";

/// Run a network on this machine, and stop or start its parts
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write a genesis, node homes, funded accounts and devnet.json, on free loopback ports
    Init(Shape),
    /// Run every node and a relayer until Ctrl-C, after `init` if the folder is new
    Up(Shape),
    /// Stop part of a running devnet, and return when it has stopped
    Stop(Part),
    /// Start part of a running devnet, and return when it is ready
    Start(Part),
    /// List the processes of a running devnet, or the heights and legs of a stepped one
    Status(Folder),
    /// Have a running devnet pay an address
    Faucet(faucet::Args),
    #[command(flatten)]
    Step(steps::Command),
}

#[derive(clap::Args)]
struct Folder {
    /// The devnet's folder
    #[arg(long)]
    dir: PathBuf,
}

#[derive(clap::Args)]
struct Shape {
    #[command(flatten)]
    folder: Folder,
    /// Number of shards [env: NEUROCHAIN_SHARDS] [default: 2]
    #[arg(long, value_name = "N")]
    shards: Option<u32>,
    /// Validators per shard [default: 4]
    #[arg(long, value_name = "N")]
    validators: Option<usize>,
    /// Observers per shard [default: 0]
    #[arg(long, value_name = "N")]
    observers: Option<usize>,
    /// Have each validator check deliveries against a node of their source
    #[arg(long)]
    checked: bool,
    /// For tests: make blocks only on `advance` or `settle`, in memory, and from the genesis at each start
    #[arg(long, conflicts_with = "checked")]
    stepped: bool,
}

#[derive(clap::Args)]
struct Part {
    #[command(flatten)]
    folder: Folder,
    /// relayer, a node such as shard-0-node-1, a whole shard such as shard-1, or all
    name: String,
}

impl Args {
    pub async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        match self.command {
            Command::Init(shape) => {
                let mut layout = shape.plan()?.lay_out(&shape.folder.dir)?;
                if shape.stepped {
                    stepped::convert(&mut layout)?;
                }
                context.print(&layout, describe(&layout))?;
            }
            Command::Up(shape) => up(&shape, context).await?,
            Command::Stop(part) => order(&part.folder.dir, Order::Stop, &part.name, context).await?,
            Command::Start(part) => order(&part.folder.dir, Order::Start, &part.name, context).await?,
            Command::Status(folder) if Layout::read(&folder.dir)?.control.is_some() => {
                steps::send(&folder.dir, &Control::Status {}, context)?
            }
            Command::Faucet(args) => args.run(context)?,
            Command::Step(command) => command.run(context)?,
            Command::Status(folder) => order(&folder.dir, Order::Report, ALL, context).await?,
        }
        Ok(Outcome::Done)
    }
}

impl Shape {
    fn plan(&self) -> anyhow::Result<Plan> {
        let rules = ChainRules::read(&Environment::of_process())?;
        let plan = Plan::new(self.shards.or(rules.shards).unwrap_or(SHARDS), self.validators.unwrap_or(VALIDATORS));
        let parameters = Parameters { unbonding_blocks: UNBONDING_BLOCKS, ..plan.parameters };
        let (observers, parameters) = (self.observers.unwrap_or(0), rules.applied_to(parameters));
        Ok(Plan { observers, checked: self.checked, faucet: true, parameters, ..plan })
    }

    /// A devnet's shape and rules are fixed when it is made, so asking for others is an error.
    fn check(&self, layout: &Layout) -> anyhow::Result<()> {
        let counts = [
            ("shards", self.shards.map(|shards| shards as usize), layout.shards() as usize),
            ("validators", self.validators, layout.count(Role::Validator)),
            ("observers", self.observers, layout.count(Role::Observer)),
        ];
        for (flag, asked, has) in counts {
            if let Some(asked) = asked.filter(|asked| *asked != has) {
                let dir = layout.dir().display();
                let problem =
                    format!("the devnet in {dir} was made with --{flag} {has}, not {asked}: use a new folder");
                return Err(Usage(problem).into());
            }
        }
        if let Some(first) = layout.nodes.first().filter(|_| self.checked)
            && Settings::read(&first.home)?.check.is_none()
        {
            let dir = layout.dir().display();
            return Err(Usage(format!("the devnet in {dir} was made without --checked: use a new folder")).into());
        }
        if layout.control.is_some() && !self.stepped {
            let dir = layout.dir().display();
            return Err(Usage(format!("the devnet in {dir} is stepped: add --stepped, or use a new folder")).into());
        }
        let rules = ChainRules::read(&Environment::of_process())?;
        Ok(ChainRules { shards: self.shards.or(rules.shards), ..rules }.check(&layout.network_file()?.genesis)?)
    }
}

async fn up(shape: &Shape, context: &Context) -> anyhow::Result<()> {
    let stopped = shutdown::on_signal()?;
    let (dir, program) = (&shape.folder.dir, Program::new(std::env::current_exe()?).inheriting_settings());
    let mut devnet = if Layout::exists(dir) {
        let layout = Layout::read(dir)?;
        shape.check(&layout)?;
        Devnet::open(layout, program).await?
    } else {
        Devnet::create(dir, &shape.plan()?, program)?
    };
    let supervise = async {
        if shape.stepped {
            let stepped = Stepped::start(&mut devnet).await?;
            Faucet::start(devnet.layout()).await?;
            output::note(describe(devnet.layout()));
            announce_ready(devnet.layout(), context)?;
            stepped.serve().await;
            return Ok(());
        }
        let orders = control::Server::bind(&devnet).await?;
        Faucet::start(devnet.layout()).await?;
        output::note(describe(devnet.layout()));
        devnet.start(ALL).await?;
        announce_ready(devnet.layout(), context)?;
        match orders.serve().await? {}
    };
    let result = tokio::select! {
        failure = supervise => failure,
        () = stopped => Ok(()),
    };
    devnet.stop(ALL).await?;
    result
}

fn announce_ready(layout: &Layout, context: &Context) -> anyhow::Result<()> {
    let ready = format!("ready: {}", layout.network.display());
    if context.json {
        output::note(&ready);
    }
    context.print(layout, ready)
}

async fn order(dir: &Path, order: Order, name: &str, context: &Context) -> anyhow::Result<()> {
    let processes = control::order(dir, order, name).await?;
    let lines = processes.iter().map(|process| match process.pid {
        Some(pid) => format!("{:<20} running, process {pid}", process.name),
        None => format!("{:<20} stopped", process.name),
    });
    context.print(&json!({ "processes": processes }), lines.collect::<Vec<_>>().join("\n"))
}

fn describe(layout: &Layout) -> String {
    let nodes = layout.nodes.iter().map(|node| format!("  {:<20} {}  gRPC {}\n", node.name, node.http, node.grpc));
    let accounts = layout
        .accounts
        .iter()
        .map(|account| format!("  {:<8} shard {}  {}\n", account.name, account.shard, account.address));
    let control = layout.control.iter().map(|url| format!("Stepped: no block is made until asked for, at {url}\n"));
    let faucet = layout.faucet.iter().map(|url| format!("Faucet: {url}\n"));
    format!(
        "Nodes:\n{}{}Accounts, each funded with {STARTING_BALANCE}:\n{}Keys, logs, network.toml and devnet.json are in {}",
        nodes.collect::<String>(),
        control.chain(faucet).collect::<String>(),
        accounts.collect::<String>(),
        layout.dir().display()
    )
}
