	.file "prog.s"
	.include "macros.s"

# A hot part and its fragment, each jumping to the other.
	.macro split hot, cold, fallback
	.text
	func \hot
	test %edi, %edi
	js \cold
.Lback\@:
	lea 1(%rdi), %eax
	ret
	endfunc \hot
	.section .text.unlikely, "ax"
	func \cold
	mov $\fallback, %edi
	jmp .Lback\@
	endfunc \cold
	.endm

	split load.llvm.1111, load.llvm.1111.cold, 1
	split load.llvm.2222, load.llvm.2222.cold, 2
	split load.__uniq.3333.llvm.4444, load.__uniq.3333.llvm.4444.cold, 3
	split load.part.0, load.part.0.cold, 4
	split load, load.cold.17, 5

	.text
# Ordinary functions whose names merely contain the words.
	func load.cold_start
	mov $10, %eax
	ret
	endfunc load.cold_start
	func cache.warmup
	mov $20, %eax
	ret
	endfunc cache.warmup

	.globl main
	func main
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	xor %ebx, %ebx
	.irp callee, load.llvm.1111, load.llvm.2222, load.__uniq.3333.llvm.4444, load.part.0, load, load.cold_start, cache.warmup
	mov $-1, %edi
	call \callee
	add %eax, %ebx
	.endr
	lea -50(%rbx), %eax
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	endfunc main
