//! The relayer against real ledgers, behind endpoints that misbehave.

mod endpoints;
mod node;
mod once;
mod routes;
mod seeded;
mod stops;
mod world;
