	.file "prog.s"
	.include "macros.s"

	.text
	.globl bystander
	func bystander
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	mov %edi, %ebx
.Lforeign:
	lea 1(%rbx), %eax
	pop %rbx
	.cfi_def_cfa_offset 8
	ret
	endfunc bystander

	.globl dispatch
	func dispatch
	cmp $4, %edi
	ja .Ldefault
	mov %edi, %edi
	lea .Ltable(%rip), %rdx
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	jmp *%rax
.Lzero:	mov $10, %eax
	ret
.Lone:	mov $11, %eax
	ret
.Lthree: mov $13, %eax
	ret
.Lfour:	mov $14, %eax
	ret
.Ldefault:
	xor %eax, %eax
	ret
	endfunc dispatch

	.section .rodata
	.p2align 2
.Ltable:
	.long .Lzero - .Ltable, .Lone - .Ltable
	.long .Lforeign - .Ltable	# Defect: the middle of bystander.
	.long .Lthree - .Ltable, .Lfour - .Ltable
