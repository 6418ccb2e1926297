//! The protocols by which clients read and append.

pub mod access;
pub mod http;
pub mod postgres;
mod setting_file;
pub mod tls;

pub use self::setting_file::FileError;
