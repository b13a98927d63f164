//! The `neurochain` command. It parses arguments and prints; the work is done by the libraries.

mod audit;
mod bench;
mod completions;
mod config;
mod context;
mod demo;
mod devnet;
mod environment;
mod genesis;
mod init;
mod key_proof;
mod logging;
mod node;
mod outcome;
mod output;
mod peers;
mod progress;
mod relayer;
mod restart;
mod resume_signing;
mod shutdown;
mod signer;
mod simulate;
mod snapshot;
mod status;
mod stderr;
mod validator;
mod wallet;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use context::Context;
use outcome::Outcome;

const AFTER_HELP: &str = "\
Examples:
  neurochain demo                     See a transfer credited and one refunded
  neurochain devnet up --dir devnet   Run a local network of two shards
  neurochain node --home /var/lib/neurochain
  neurochain relayer --network network.toml

Exit status: 0 done, 1 failed, 2 wrong usage, 3 the transfer was refunded.";

/// A sharded payment chain with post-quantum signatures.
#[derive(Parser)]
#[command(name = "neurochain", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
    #[command(flatten)]
    logging: logging::Args,
    #[command(flatten)]
    shutdown: shutdown::Args,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one per process")]
enum Command {
    Demo(demo::Args),
    Devnet(devnet::Args),
    Node(node::Args),
    Signer(signer::Args),
    Init(init::Args),
    Genesis(genesis::Args),
    Relayer(relayer::Args),
    Status(status::Args),
    Peers(peers::Args),
    Wallet(wallet::Args),
    Audit(audit::Args),
    Validator(validator::Args),
    Snapshot(snapshot::Args),
    Verify(node::VerifyArgs),
    Restart(restart::Args),
    ResumeSigning(resume_signing::Args),
    Simulate(simulate::Args),
    Bench(bench::Args),
    Config(config::Args),
    Completions(completions::Args),
}

impl Command {
    async fn run(self, context: &Context) -> anyhow::Result<Outcome> {
        match self {
            Self::Demo(args) => args.run(context).await,
            Self::Devnet(args) => args.run(context).await,
            Self::Node(args) => args.run().await,
            Self::Signer(args) => args.run(context).await,
            Self::Init(args) => args.run(context),
            Self::Genesis(args) => args.run(context),
            Self::Relayer(args) => args.run(context).await,
            Self::Status(args) => args.run(context).await,
            Self::Peers(args) => args.run(context),
            Self::Wallet(args) => args.run(context).await,
            Self::Audit(args) => args.run(context).await,
            Self::Validator(args) => args.run(context).await,
            Self::Snapshot(args) => args.run(context).await,
            Self::Verify(args) => args.run(context),
            Self::Restart(args) => args.run(context).await,
            Self::ResumeSigning(args) => args.run(context),
            Self::Simulate(args) => args.run(context),
            Self::Bench(args) => args.run(context).await,
            Self::Config(args) => args.run(context),
            Self::Completions(args) => args.run(context),
        }
    }
}

fn main() -> ExitCode {
    if let Err(cause) = environment::unset_empty_variables() {
        return outcome::exit_code(Err(cause));
    }
    let Cli { command, context, logging, shutdown } = Cli::parse();
    shutdown.watch();
    let result = logging.start().and_then(|()| {
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(command.run(&context));
        // Dropping the runtime would wait for a blocked read of stdin or of the resolver.
        runtime.shutdown_background();
        result
    });
    let code = outcome::exit_code(result);
    stderr::flush();
    code
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_arguments_clash() {
        super::Cli::command().debug_assert();
    }
}
