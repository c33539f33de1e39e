from django.urls import path

from workers.storefront import views

urlpatterns = [path("tickets/", views.open_ticket), path("tickets/<int:pk>/", views.show_ticket)]
