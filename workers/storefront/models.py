from django.db import models


class Order(models.Model):
    number = models.CharField(max_length=20, unique=True)
    customer = models.CharField(max_length=100)
    status = models.CharField(max_length=20, default="packed")
    invoices_sent = models.PositiveIntegerField(default=0)


class Ticket(models.Model):
    customer = models.CharField(max_length=100)
    text = models.TextField()
    run_id = models.CharField(max_length=128)
