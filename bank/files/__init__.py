"""Bank and response files as users have them. One reader of each serves every command."""

from tempocat.bank.files.bank_export import bank_table
from tempocat.bank.files.banks import read_bank
from tempocat.bank.files.formats import BankFormat, ResponseFormat
from tempocat.bank.files.responses import ResponseSource, read_responses

__all__ = ["BankFormat", "ResponseFormat", "ResponseSource", "bank_table", "read_bank", "read_responses"]
