//! Tool calls as each family of models writes them.

mod gemma;
mod history;
mod json_text;
mod notation;
mod parser;
mod python;
mod syntax;
mod types;
pub mod xml;

pub use gemma::QUOTE as GEMMA_QUOTE;
pub use history::ToolSupport;
pub use notation::Notation;
pub use parser::CallParser;
pub use syntax::CallSyntax;
pub use types::Types;
pub use xml::ParameterTypes;
