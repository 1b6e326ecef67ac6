# No table: each case fills a slot of 8 bytes, and the jump goes to base + 8 * index, as in libffi.
	.file "store.s"
	.text
	.globl convert
	.type convert, @function
convert:
	.cfi_startproc
	cmp $3, %edi
	ja .Lnone
	mov %edi, %edi
	lea .Lslots(%rip), %rax
	lea (%rax,%rdi,8), %rax
	jmp *%rax
	.balign 8
.Lslots:
	movzbl %sil, %eax
	ret
	.balign 8
	movsbl %sil, %eax
	ret
	.balign 8
	movzwl %si, %eax
	ret
	.balign 8
	movswl %si, %eax
	ret
.Lnone:	xor %eax, %eax
	ret
	.cfi_endproc
	.size convert, .-convert
	.section .note.GNU-stack,"",@progbits
