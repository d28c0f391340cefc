//! The reference service: customers who register, move, and buy on credit.

pub mod commands;
pub mod customer;
pub mod queries;
pub mod summaries;
