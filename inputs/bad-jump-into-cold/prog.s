	.file "prog.s"
	.include "macros.s"

	.text
	.globl reader
	func reader
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	mov %edi, %ebx
	test %edi, %edi
	js reader.cold
.Lreader_resume:
	lea 1(%rbx), %eax
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	endfunc reader

	.globl writer
	func writer
	test %edi, %edi
	js writer.cold
	cmp $1000, %edi
	ja .Lreader_retry	# Defect: ends in reader's epilogue, with no frame to pop.
.Lwriter_resume:
	lea 2(%rdi), %eax
	ret
	endfunc writer

	.section .text.unlikely, "ax"
	func reader.cold
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	neg %ebx
.Lreader_retry:
	and $0xff, %ebx
	jmp .Lreader_resume
	endfunc reader.cold

	func writer.cold
	xor %edi, %edi
	jmp .Lwriter_resume
	endfunc writer.cold
